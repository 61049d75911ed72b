//! From Compose files to services: overlays, `include`, `extends` and `.env`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::service::Service;
use super::{env_file, join};
use crate::ecosystems::oci::lockfiles::variables::{Syntax, Variables, expand};
use crate::ecosystems::oci::lockfiles::{Lockfile, PassedOver, pass_over, skip_remote};
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{Unserved, wrong};
use crate::resolve::yaml::{self, Node};
use crate::source_file::SourceFile;

/// For `include` and for `extends`.
const DEPTH_LIMIT: usize = 64;
/// Files may include each other along many paths, so the work is counted and not the files.
const DEFINITION_LIMIT: usize = 500_000;

#[derive(Default)]
pub struct Project {
    /// The start of the name of each image that a service builds and does not name.
    pub name: String,
    pub services: BTreeMap<String, Service>,
}

pub struct Loader<'a> {
    pub lockfile: &'a mut Lockfile,
    /// The folder of the file that the list names. No variables are read from outside it.
    root: PathBuf,
    texts: HashMap<PathBuf, Rc<SourceFile>>,
    documents: HashMap<PathBuf, Vec<Rc<Node>>>,
    /// The files that are being included, outermost first.
    open: Vec<PathBuf>,
    definitions: usize,
}

/// Where a project's paths start, and its variables.
#[derive(Clone, Copy)]
struct Scope<'a> {
    folder: &'a Path,
    variables: &'a Variables,
}

impl<'a> Loader<'a> {
    /// `file` has been opened already.
    pub fn new(file: &SourceFile, lockfile: &'a mut Lockfile) -> Self {
        let copy = Rc::new(SourceFile { path: file.path.clone(), text: file.text.clone() });
        let (root, texts) = (resolved(files::parent(&file.path)), HashMap::from([(resolved(&file.path), copy)]));
        Self { lockfile, root, texts, documents: HashMap::new(), open: Vec::new(), definitions: 0 }
    }

    /// The project of `docker compose -f FIRST -f SECOND ...`.
    pub fn project(&mut self, paths: &[PathBuf]) -> Result<Project> {
        let folder = files::parent(&paths[0]);
        let mut variables = self.variables(folder, &[], &Variables::new())?;
        let mut name = resolved(folder).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.retain(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        for path in paths {
            let documents = self.documents(path)?;
            let written = documents.iter().rev().find_map(|document| document.get("name")?.text());
            name = written.and_then(|written| expand(written, &variables, Syntax::Compose)).unwrap_or(name);
        }
        let name = variables.entry("COMPOSE_PROJECT_NAME".into()).or_default().get_or_insert(name).clone();
        Ok(Project { name, services: self.services(paths, Scope { folder, variables: &variables })? })
    }

    /// For a folder above the listed file's, whose own Compose file is listed too.
    pub fn take_variables_from(&mut self, folder: PathBuf) {
        if self.root.starts_with(&folder) {
            self.root = folder;
        }
    }

    /// `fixed`, and the variables of `env_files`, or without any of the folder's `.env`.
    pub fn variables(&mut self, folder: &Path, env_files: &[PathBuf], fixed: &Variables) -> Result<Variables> {
        let mut variables = fixed.clone();
        let usual = Some(join(folder, ".env")).filter(|path| env_files.is_empty() && path.is_file());
        for path in env_files.iter().chain(&usual) {
            if path.exists() && !resolved(path).starts_with(&self.root) {
                pass_over(self.lockfile, &path.display().to_string(), "this file", PassedOver::ForeignVariables);
            } else {
                env_file::read(&*self.text(path)?, fixed, &mut variables)?;
            }
        }
        Ok(variables)
    }

    pub fn text(&mut self, path: &Path) -> Result<Rc<SourceFile>> {
        let key = resolved(path);
        if !self.texts.contains_key(&key) {
            self.texts.insert(key.clone(), Rc::new(self.lockfile.reading.open(path)?));
        }
        Ok(self.texts[&key].clone())
    }

    pub fn documents(&mut self, path: &Path) -> Result<Vec<Rc<Node>>> {
        if !self.documents.contains_key(path) {
            let documents = yaml::load(&*self.text(path)?)?;
            self.documents.insert(path.to_owned(), documents);
        }
        Ok(self.documents[path].clone())
    }

    fn services(&mut self, paths: &[PathBuf], scope: Scope) -> Result<BTreeMap<String, Service>> {
        let mut services: BTreeMap<String, Service> = BTreeMap::new();
        for path in paths {
            let place = path.display().to_string();
            if self.open.contains(&resolved(path)) {
                continue;
            }
            self.count(self.open.len(), &place)?;
            self.open.push(resolved(path));
            for document in self.documents(path)? {
                for entry in document.get("include").map(Node::items).unwrap_or_default() {
                    services.extend(self.include(entry, &place, scope)?);
                }
                if document.get("services").is_some_and(|all| all.replaces) {
                    services.clear();
                }
                for (name, node) in document.get("services").map_or(&[][..], Node::entries) {
                    if node.replaces && node.is_null() {
                        services.remove(name);
                    } else {
                        let service = self.service(path, &document, name, node, scope, 0)?;
                        services.entry(name.clone()).or_default().merge(service);
                    }
                }
                for (_, model) in document.get("models").map_or(&[][..], Node::entries) {
                    let name = model.get("model").and_then(Node::text).unwrap_or_default();
                    pass_over(self.lockfile, &place, &format!("the model {name}"), PassedOver::Plugin);
                }
            }
            self.open.pop();
        }
        Ok(services)
    }

    fn include(&mut self, entry: &Node, place: &str, scope: Scope) -> Result<BTreeMap<String, Service>> {
        let mut locate = |node: Option<&Node>| -> Vec<_> {
            let written = node.map(Node::items).unwrap_or_default().into_iter().filter_map(Node::text);
            written.filter_map(|written| self.locate(written, place, scope)).collect()
        };
        let paths = locate(entry.get("path").or(Some(entry)));
        let (folders, env_files) = (locate(entry.get("project_directory")), locate(entry.get("env_file")));
        let Some(first) = paths.first() else { return Ok(BTreeMap::new()) };
        let folder = folders.first().map_or(files::parent(first), PathBuf::as_path);
        let mut read = || {
            paths.iter().try_for_each(|path| self.text(path).map(drop))?;
            self.variables(folder, &env_files, scope.variables)
        };
        let variables = read().map_err(|error| error.context(place))?;
        self.services(&paths, Scope { folder, variables: &variables })
    }

    /// A service of `document`, over the one that it extends.
    fn service(
        &mut self,
        path: &Path,
        document: &Node,
        name: &str,
        node: &Node,
        scope: Scope,
        depth: usize,
    ) -> Result<Service> {
        let place = format!("{} (service {})", path.display(), name.escape_debug());
        self.count(depth, &place)?;
        let own = Service::new(node, place.clone(), scope.folder, scope.variables);
        self.definitions += own.size();
        let Some(extends) = node.get("extends").filter(|extends| !extends.is_null()) else { return Ok(own) };
        let written = extends.get("service").unwrap_or(extends).text().unwrap_or_default();
        let Some(base) = self.fill(written, &place, scope) else { return Ok(own) };
        let missing = || wrong(&place, format!("it extends {base:?}, but there is no such service. Correct the name"));
        let mut service = match extends.get("file").and_then(Node::text) {
            None => {
                let node = find(document, &base).ok_or_else(missing)?;
                self.service(path, document, &base, node, scope, depth + 1)?
            }
            Some(written) => {
                let Some(path) = self.locate(written, &place, scope) else { return Ok(own) };
                let documents = self.documents(&path).map_err(|error| error.context(&place))?;
                let found = documents.iter().rev().find_map(|document| Some((document, find(document, &base)?)));
                let (document, node) = found.ok_or_else(missing)?;
                self.service(&path, document, &base, node, Scope { folder: files::parent(&path), ..scope }, depth + 1)?
            }
        };
        service.merge(own);
        Ok(service)
    }

    fn count(&mut self, depth: usize, place: &str) -> Result<()> {
        self.definitions += 1;
        if depth > DEPTH_LIMIT {
            return Err(wrong(
                place,
                format!("`extends` or `include` goes in a circle, or over {DEPTH_LIMIT} deep. Shorten it"),
            ));
        }
        if self.definitions > DEFINITION_LIMIT {
            return Err(wrong(
                place,
                format!("one file may lead to {DEFINITION_LIMIT} services and settings at most. Split it"),
            ));
        }
        Ok(())
    }

    /// The local file that `written` names. One that is not local is noted as skipped.
    fn locate(&mut self, written: &str, place: &str, scope: Scope) -> Option<PathBuf> {
        let path = self.fill(written, place, scope)?;
        (!skip_remote(self.lockfile, place, &path)).then(|| join(scope.folder, &path))
    }

    fn fill(&mut self, written: &str, place: &str, scope: Scope) -> Option<String> {
        let filled = expand(written, scope.variables, Syntax::Compose);
        if filled.is_none() {
            self.lockfile.reading.skip(place, written, Unserved::Variable);
        }
        filled
    }
}

fn find<'a>(document: &'a Node, service: &str) -> Option<&'a Node> {
    document.get("services")?.get(service)
}

pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
