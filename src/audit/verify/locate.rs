//! Finds the very records that differ from what was signed, which a root alone cannot tell.

use tlog_tiles::record_hash;

use super::Problem;
use crate::audit::reader::{Blocks, Position};
use crate::audit::tree::Tree;
use crate::audit::{Folder, Note, leaves};

/// The first `limit` lines that differ from `leaves`, provided that its hashes give the signed root.
pub fn altered(folder: &Folder, checkpoint: &Note, limit: usize) -> Option<Vec<Problem>> {
    let (mut tree, mut altered, mut line_number) = (Tree::default(), Vec::new(), 0);
    let mut kept = leaves::read(folder).take(checkpoint.size as usize);
    for block in Blocks::new(folder, Position::default()).ok()?.map_while(Result::ok) {
        for (line, kept) in block.lines().zip(&mut kept) {
            line_number = if line.start.offset == 0 { 1 } else { line_number + 1 };
            let (seq, found) = (tree.size(), record_hash(line.bytes));
            if kept.is_some_and(|kept| kept != found) && altered.len() < limit {
                let how = if line.bytes.ends_with(b"\r") { ": its line end was converted to CRLF" } else { "" };
                let message = format!("record {seq} is not what was signed{how}");
                altered.push(Problem { message, path: block.path.clone(), line: Some(line_number), seq: Some(seq) });
            }
            tree.push(kept.unwrap_or(found));
        }
    }
    kept.map_while(|leaf| leaf).for_each(|leaf| tree.push(leaf));
    (tree.size() == checkpoint.size && tree.root() == checkpoint.root).then_some(altered)
}
