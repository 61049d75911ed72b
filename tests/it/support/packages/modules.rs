//! Go modules, and a fake proxy at `/go/` that relays a checksum database.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use signed_note::{Note, StandardSigner};
use tlog_tiles::{Hash, HashReader, Tile};

use super::super::{Project, Upstream};
use super::{Files, PUBLISHED, sha256, zip};

const DATABASE: &str = "sum.example";
/// Enough for a whole tile, and a level above it.
const OTHER_RECORDS: usize = 300;

#[derive(Clone)]
pub struct Module {
    name: String,
    version: String,
    files: Files,
    time: String,
}

pub struct ModuleProxy;

struct Hashes(Vec<Hash>);

impl Module {
    /// `directives` follow the `module` line of its `go.mod`.
    pub fn new(name: &str, version: &str, directives: &str) -> Self {
        let module = Self { name: name.into(), version: version.into(), files: Files::new(), time: PUBLISHED.into() };
        module.file("go.mod", &format!("module {name}\n{directives}\n"))
    }

    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    /// Adds to the end of its `go.mod`.
    pub fn trailing(mut self, bytes: &[u8]) -> Self {
        self.files.get_mut("go.mod").unwrap().extend(bytes);
        self
    }

    pub fn committed(self, time: &str) -> Self {
        Self { time: time.into(), ..self }
    }

    pub fn zip(&self) -> Vec<u8> {
        zip(self.members())
    }

    /// Its two lines of a `go.sum`, the ZIP's first.
    pub fn sums(&self) -> [String; 2] {
        let h1 = |files: Files| {
            let lines = String::from_iter(files.iter().map(|(path, bytes)| format!("{}  {path}\n", sha256(bytes))));
            BASE64_STANDARD.encode(Sha256::digest(lines))
        };
        let go_mod = Files::from([("go.mod".into(), self.files["go.mod"].clone())]);
        [("", self.members()), ("/go.mod", go_mod)]
            .map(|(ending, files)| format!("{} {}{ending} h1:{}\n", self.name, self.version, h1(files)))
    }

    /// `root` is the proxy's path.
    pub fn publish(&self, upstream: &Upstream, root: &str) {
        let (folder, version) = (format!("{root}/{}", escape(&self.name)), &self.version);
        let info = format!(r#"{{"Version": "{version}", "Time": "{}"}}"#, self.time);
        let mut list = upstream.file(&format!("{folder}/@v/list")).unwrap_or_default();
        match version.starts_with("v0.0.0-") {
            true => drop(upstream.add_file(&format!("{folder}/@latest"), info.clone())),
            false => list.extend(format!("{version}\n").bytes()),
        }
        upstream.add_file(&format!("{folder}/@v/list"), list);
        for (ending, bytes) in [("info", info.into()), ("mod", self.files["go.mod"].clone()), ("zip", self.zip())] {
            upstream.add_file(&format!("{folder}/@v/{}.{ending}", escape(version)), bytes);
        }
    }

    fn members(&self) -> Files {
        self.files
            .iter()
            .map(|(path, bytes)| (format!("{}@{}/{path}", self.name, self.version), bytes.clone()))
            .collect()
    }
}

impl ModuleProxy {
    pub const DATABASE_PATH: &str = "/go/sumdb/sum.example";

    /// Publishes the modules and signs their hashes. Gives a project that trusts the key.
    pub fn with(upstream: &Upstream, modules: &[Module]) -> Project {
        let (secret, public) = signed_note::generate_key(&mut rand_core::OsRng, DATABASE);
        let records =
            modules.iter().map(|module| module.sums().concat()).chain((0..OTHER_RECORDS).map(|it| format!("{it}\n")));
        let (records, mut hashes) = (Vec::from_iter(records), Hashes(Vec::new()));
        for (record, position) in records.iter().zip(0..) {
            hashes.0.extend(tlog_tiles::stored_hashes(position, record.as_bytes(), &hashes).unwrap());
        }
        let size = records.len() as u64;
        let tree = format!("go.sum database tree\n{size}\n{}\n", tlog_tiles::tree_hash(size, &hashes).unwrap());
        let mut note = Note::new(tree.as_bytes(), &[]).unwrap();
        note.add_sigs(&[&StandardSigner::new(&secret).unwrap()]).unwrap();
        let add = |path: &str, bytes: Vec<u8>| upstream.add_file(&format!("{}/{path}", Self::DATABASE_PATH), bytes);
        add("supported", Vec::new());
        for tile in Tile::new_tiles(8, 0, size) {
            add(&tile.path(), tile.read_data(&hashes).unwrap());
        }
        for (position, module) in modules.iter().enumerate() {
            module.publish(upstream, "/go");
            let answer = [format!("{position}\n{}\n", records[position]).into_bytes(), note.to_bytes()].concat();
            add(&format!("lookup/{}@{}", escape(&module.name), escape(&module.version)), answer);
        }
        let project = Project::new(upstream);
        project
            .configure(&format!("[upstream.go.default]\nurl = {:?}\nchecksum_db = {public:?}", upstream.url("/go/")));
        project
    }
}

impl HashReader for Hashes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

fn escape(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_ascii_uppercase() { format!("!{}", c.to_ascii_lowercase()) } else { c.into() })
        .collect()
}
