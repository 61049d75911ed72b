//! What comes along when a file is copied from a terminal or a chat. A parser's own message would not name it.

use crate::source_file::SourceFile;

#[derive(Debug, Clone)]
pub struct Pasted {
    place: String,
    fault: &'static str,
}

impl Pasted {
    pub fn find(file: &SourceFile) -> Option<Self> {
        file.text.lines().enumerate().find_map(|(index, line)| {
            let fault = if line.contains("\x1b[") {
                "this line has a terminal's colour codes. Write the file again with colour off, as with NO_COLOR=1"
            } else if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
                "this line is a Markdown code fence. Remove it, and its partner"
            } else {
                return None;
            };
            Some(Self { place: format!("{}:{}:", file.path.display(), index + 1), fault })
        })
    }

    /// Only a file that was refused is told of this, since a here-document or a string may rightly hold either.
    pub fn explain(&self, refusal: &str) -> String {
        let Self { place, fault } = self;
        if refusal.starts_with(place) { format!("{place} {fault}") } else { format!("{place} {fault}\n{refusal}") }
    }
}
