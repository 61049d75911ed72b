//! Builds an image with Buildah, all of which runs in an enclosure, and gives it to the engine.
//!
//! Docker's own builder is a part of its daemon, which fetches for `FROM` and `ADD` over the host's network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::enclosure::{Enclosure, Occupant};
use super::engine::{ENGINE_WAIT, Engine, IMAGE_WAIT};
use super::janitor::{Chore, Janitor};
use super::{Site, program, step, volumes};
use crate::ecosystems::oci;
use crate::error::{AtPath, Error, Result};

/// `host` is the enclosure's network. Nothing of the builder's own goes into the image, or of the host's into a step.
const FLAGS: [&str; 9] = [
    "build",
    "--layers",
    "--pull=missing",
    "--format=docker",
    "--network=host",
    "--pid=private",
    "--http-proxy=false",
    "--identity-label=false",
    "--cap-drop=NET_RAW",
];

/// Short names are read as Docker reads them. The port keeps the builder from asking for another of that registry's
/// hosts, which the proxy port may not answer for.
const REGISTRIES: &str = r#"
unqualified-search-registries = ["docker.io"]
[[registry]]
prefix = "docker.io"
location = "docker.io:443"
"#;

pub struct Build {
    pub engine: Engine,
    pub context: PathBuf,
    pub tags: Vec<String>,
    /// Of the engine's images, those that the Dockerfile may name.
    pub local_images: Vec<String>,
    /// The builder's own, each one word, of kinds that open no route.
    pub flags: Vec<String>,
    /// The variables of this process that those flags name.
    pub variables: Vec<String>,
}

/// With a store of its own, so that every base and file comes through the door, and is on record for this build.
struct Buildah {
    program: PathBuf,
    flags: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Build {
    /// Gives the image's id, or the builder's exit status.
    pub fn run(&self, site: &Site, janitor: &Janitor) -> Result<Result<String, u8>> {
        let context = self.context.canonicalize().at("read the context", &self.context)?;
        volumes::refuse_sockets(&context, &volumes::outermost(&site.private_paths()?))?;
        let buildah = Buildah::new(site)?;
        if !is_root() {
            // Its files belong to the user's subordinate ids.
            let words = [&buildah.program, Path::new("unshare"), Path::new("rm"), Path::new("-rf"), site.folder];
            janitor.add(Chore::Run(words.map(|word| word.to_string_lossy().into_owned()).into()))?;
        }
        // Buildah mounts this on itself, and does not always undo that.
        let layers = site.folder.join("store/overlay").to_string_lossy().into_owned();
        janitor.add(Chore::Run(vec!["umount".into(), "--lazy".into(), layers]))?;
        self.local_images.iter().try_for_each(|image| self.copy_in(image, &buildah, site))?;
        let id_file = site.folder.join("image.id");
        match self.enclosure(&buildah, &id_file, site)?.run(site)? {
            0 => step::require_all_removed(site)?,
            failure => return Ok(Err(failure)),
        }
        let (built, archive) = (crate::files::read_text(&id_file)?, site.folder.join("image.tar"));
        buildah.ask(&["push", "--quiet", built.trim().trim_start_matches("sha256:"), &transport(&archive)])?;
        let id = self.engine.load(&archive)?;
        self.tags.iter().try_for_each(|tag| self.engine.ask(&["tag", "--", &id, tag], ENGINE_WAIT).map(drop))?;
        Ok(Ok(id))
    }

    fn copy_in(&self, image: &str, buildah: &Buildah, site: &Site) -> Result<()> {
        let archive = site.folder.join("local.tar");
        self.engine.ask(&["save", &format!("--output={}", archive.display()), "--", image], IMAGE_WAIT)?;
        let pulled = buildah.ask(&["pull", "--quiet", &transport(&archive)])?;
        buildah.ask(&["tag", &pulled, &oci::qualify(image)])?;
        std::fs::remove_file(&archive).at("remove", &archive)
    }

    fn enclosure(&self, buildah: &Buildah, id_file: &Path, site: &Site) -> Result<Enclosure> {
        // Other transports would read the host's files and its engine's images.
        let accept = json!({"": [{"type": "insecureAcceptAnything"}]});
        let own = json!({format!("[{}]", site.folder.join("store").display()): accept[""]});
        let policy =
            json!({"default": [{"type": "reject"}], "transports": {"docker": accept, "containers-storage": own}});
        let files = [
            flag("signature-policy", &site.write("policy.json", policy.to_string())?),
            flag("runtime", &step::install(site)?),
            flag("iidfile", id_file),
        ];
        let mut command = vec![buildah.program.clone().into()];
        command.extend(buildah.flags.iter().cloned().chain(FLAGS.map(OsString::from)).chain(files));
        command.extend(self.flags.iter().map(OsString::from).chain(["--".into(), self.context.clone().into()]));
        let named = self.variables.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let launcher = [buildah.program.clone().into()].into_iter().chain(buildah.flags.clone());
        Ok(Enclosure {
            occupant: Occupant::Builder,
            launcher: if is_root() { Vec::new() } else { launcher.chain(["unshare".into(), "--".into()]).collect() },
            variables: named.chain(buildah.variables.clone()).collect(),
            command,
        })
    }
}

impl Buildah {
    fn new(site: &Site) -> Result<Self> {
        let program = program::on_path("buildah").ok_or_else(|| {
            Error::failed("a build needs buildah, which is not on the PATH. Install your system's package of that name")
        })?;
        let flags = vec![
            flag("root", &site.folder.join("store")),
            flag("runroot", &site.folder.join("run")),
            flag("registries-conf", &site.write("registries.conf", REGISTRIES)?),
            flag("registries-conf-dir", &site.make_folder("empty")?),
            flag("default-mounts-file", &site.write("blank", "")?),
            "--cgroup-manager=cgroupfs".into(),
        ];
        // A home of its own, so that it finds none of the user's logins.
        let home = site.make_folder("home")?.into_os_string();
        let mut variables = Vec::from(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name.into(), home.clone())));
        let kept = ["PATH", "USER", "TERM", "STORAGE_DRIVER"];
        variables.extend(kept.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
        Ok(Self { program, flags, variables })
    }

    /// For work on its store alone, which needs no enclosure.
    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.variables.clone()).args(&self.flags).args(arguments);
        program::output(&mut command, IMAGE_WAIT)
            .map_err(|error| error.context(format_args!("buildah {} failed", arguments[0])))
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(path);
    flag
}

fn transport(archive: &Path) -> String {
    format!("docker-archive:{}", archive.display())
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
