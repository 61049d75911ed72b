//! Whether conda could unpack a ZIP as its package. It takes the name from anywhere in a URL, the query included.

/// conda goes by how two members' names start, and ignores their endings and all other members.
#[derive(Default)]
pub struct CondaParts {
    has_info: bool,
    has_files: bool,
}

impl CondaParts {
    /// Says whether both have been seen.
    pub fn add(&mut self, path: &str) -> bool {
        self.has_info |= path.starts_with("info-");
        self.has_files |= path.starts_with("pkg-");
        self.has_info && self.has_files
    }
}
