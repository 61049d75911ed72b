//! An image's files, from a container engine or else from its registry. Only the confined child opens its archives.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;

use crate::archive::resolve;
use crate::cli::Context;
use crate::clients::Tree;
use crate::config::Config;
use crate::digest::Blob;
use crate::ecosystems::oci::layers::{self, LINK, WHITEOUT, is_below};
use crate::ecosystems::{self, OCI};
use crate::error::{Error, Result};
use crate::inspect::{Subject, child};
use crate::model::{Ecosystem, Pin, Platform};
#[cfg(target_os = "linux")]
use crate::sandbox::unstarted::Unstarted;
use crate::store::Store;
use crate::upstream::Upstreams;

const LINK_LIMIT: usize = 16;
/// Each may be a pass over the whole image.
const PLACE_LIMIT: usize = 64;
/// The whiteout that hides all that lower layers have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

pub struct ImageTree {
    origin: Origin,
    /// The files and folders that have been looked for. No path here starts with a slash.
    places: RefCell<Vec<String>>,
    nodes: RefCell<BTreeMap<String, Node>>,
}

enum Origin {
    #[cfg(target_os = "linux")]
    Engine(Unstarted),
    Layers(Store, Vec<Blob>),
}

#[derive(Clone)]
enum Node {
    File(Vec<u8>),
    Link(String),
}

impl ImageTree {
    /// As `door run` does, it takes the engine's image if there is one, and else that of `pins`.
    pub fn open(context: &Context, config: &Config, image: &str, platform: &Platform, pins: &[&Pin]) -> Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(container) = Unstarted::of(image)? {
            return Self::new(Origin::Engine(container));
        }
        let store = Store::open(config)?;
        let upstreams = Upstreams::new(config, store.clone(), context.journal(config))?;
        let layers = context.block_on(layers::download(&upstreams, image, platform, pins));
        let layers = layers.map_err(|error| error.context("it is no file, and no image of this machine's"))?;
        Self::new(Origin::Layers(store, layers))
    }

    fn new(origin: Origin) -> Result<Self> {
        let tree = Self { origin, places: RefCell::default(), nodes: RefCell::default() };
        let expected = Ecosystem::all().flat_map(|ecosystem| ecosystems::client(ecosystem).base_paths());
        tree.look_for(&Vec::from_iter(expected.copied())).map(|()| tree)
    }

    fn look_for(&self, paths: &[&str]) -> Result<()> {
        let mut places = self.places.borrow_mut();
        let paths = paths.iter().map(|path| path.trim_matches('/').to_owned());
        let new = Vec::from_iter(paths.filter(|path| !places.iter().any(|place| is_below(path, place))));
        if places.len() + new.len() > PLACE_LIMIT {
            return Err(Error::failed(format!("its settings name files in over {PLACE_LIMIT} places")));
        }
        match &self.origin {
            _ if new.is_empty() => {}
            #[cfg(target_os = "linux")]
            Origin::Engine(container) => {
                for path in &new {
                    let folder = &path[..path.rfind('/').map_or(0, |at| at + 1)];
                    container.copy(path)?.map(|archive| self.lay(archive, folder, &new)).transpose()?;
                }
            }
            Origin::Layers(store, layers) => {
                layers.iter().try_for_each(|layer| self.lay(store.require(*layer)?, "", &new))?;
            }
        }
        places.extend(new);
        Ok(())
    }

    /// Puts what an archive has of `paths` over what is known of them.
    fn lay(&self, archive: File, folder: &str, paths: &[String]) -> Result<()> {
        let fields = [folder].into_iter().chain(paths.iter().map(String::as_str));
        let members = child::read(&Subject::new(OCI, layers::SUBJECT, fields), archive)?.code.files;
        let (mut nodes, mut added) = (self.nodes.borrow_mut(), Vec::new());
        for (path, bytes) in members {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
            match (name.strip_prefix(WHITEOUT), path.strip_prefix(LINK)) {
                (Some(hidden), _) => {
                    let hidden = format!("{folder}{}", if name == OPAQUE { "" } else { hidden });
                    let is_laid = |known: &str| paths.iter().any(|path| is_below(known, path));
                    nodes.retain(|known, _| !(is_below(known, hidden.trim_end_matches('/')) && is_laid(known)));
                }
                (None, Some(link)) => added.push((link.into(), Node::Link(String::from_utf8_lossy(&bytes).into()))),
                (None, None) => added.push((path, Node::File(bytes))),
            }
        }
        nodes.extend(added);
        Ok(())
    }
}

impl Tree for ImageTree {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let mut next = path.to_owned();
        for _ in 0..LINK_LIMIT {
            let Some(path) = resolve(next.trim_start_matches('/')).filter(|path| !path.is_empty()) else { break };
            self.look_for(&[&path])?;
            next = match self.nodes.borrow().get(&path).cloned() {
                Some(Node::File(bytes)) => return Ok(Some(bytes)),
                Some(Node::Link(target)) if target.starts_with('/') => target,
                Some(Node::Link(target)) => format!("{path}/../{target}"),
                None => break,
            };
        }
        Ok(None)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.look_for(&[folder])?;
        let is_in = |path: &&String| path.rsplit_once('/').is_some_and(|(own, _)| own == folder.trim_matches('/'));
        Ok(self.nodes.borrow().keys().filter(is_in).map(|path| format!("/{path}")).collect())
    }
}
