//! npm passes over a tar header that it rejects, but not over the content, which it then reads as members.

use crate::model::archive_marks::has_node_checksum;

/// The places of a header's name, link and prefix.
const TEXTS: [(usize, usize); 3] = [(0, 100), (157, 257), (345, 500)];
/// Of its mode, owner, group, size and time.
const NUMBERS: [(usize, usize); 5] = [(100, 108), (108, 116), (116, 124), (124, 136), (136, 148)];
/// Of ustar's device and, behind a short prefix, two more times.
const USTAR_NUMBERS: [(usize, usize); 4] = [(329, 337), (337, 345), (476, 488), (488, 500)];

/// Why npm may not take a header as other unpackers do. That matters if it has content, or an extension before it.
pub fn fault(block: &[u8; 512]) -> Option<&'static str> {
    let is_ustar = block[257..].starts_with(b"ustar\0");
    let more = USTAR_NUMBERS.iter().filter(|(start, _)| is_ustar && (*start < 345 || block[475] == 0));
    let is_octal_sum = block[148..156].iter().all(|byte| b"\0 01234567".contains(byte)) && block[148] != 0;
    let faults = [
        (
            !is_octal_sum || !has_node_checksum(block, 12),
            "npm rejects a member's checksum, and reads its content as members",
        ),
        (
            block[0] == 0 || (block[157] != 0) != b"12".contains(&block[156]),
            "npm rejects a member that has no name, or whose link does not go with its type",
        ),
        (
            TEXTS[..2 + usize::from(is_ustar)].iter().any(|(start, end)| goes_on(&block[*start..*end])),
            "a member's name goes on past its end, where npm still reads",
        ),
        (
            !NUMBERS.iter().chain(more).all(|(start, end)| is_safe_number(&block[*start..*end])),
            "npm rejects a number in a member's header, and reads its content as members",
        ),
    ];
    faults.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

/// Whether npm could run something by a member of this name.
pub fn is_obeyed(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_lowercase();
    ["package.json", "shrinkwrap.json", "package-lock.json", ".gyp", ".bin/", ".hooks/"]
        .iter()
        .any(|it| name.contains(it))
}

/// npm drops only as far as the next line break, which may be one of Unicode's.
pub fn goes_on(field: &[u8]) -> bool {
    field.iter().skip_while(|byte| **byte != 0).any(|byte| matches!(byte, b'\n' | b'\r' | 0xe2))
}

/// Text, or a binary number that JavaScript holds exactly.
fn is_safe_number(field: &[u8]) -> bool {
    let high = &field[1..field.len() - 6];
    match field[0] {
        0x80 => high.iter().all(|byte| *byte == 0),
        0xff => high.iter().all(|byte| *byte == 0xff),
        first => first < 0x80,
    }
}
