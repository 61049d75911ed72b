//! Tar headers that Node's clients read in their own ways.

use super::registry;

fn member(kind: u8, name: &str, link: &str, content: &str) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
    header.set_entry_type(tar::EntryType::new(kind));
    header.set_size(content.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content.as_bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(name: &str) -> Vec<u8> {
    member(b'0', name, "", "{}")
}

fn pax(records: &str) -> Vec<u8> {
    member(b'x', "pax", "", records)
}

/// Pins an archive for each case, whose members follow a file named `first`.
fn all_but_the_first_wait(first: &str, cases: impl IntoIterator<Item = Vec<Vec<u8>>>) {
    let (upstream, project) = registry(&[]);
    for (number, members) in cases.into_iter().enumerate() {
        let bytes = [file(first), members.concat(), vec![0; 1024]].concat();
        let url = upstream.add_file(&format!("/{number}.tgz"), crate::support::gzip(&bytes));
        project.door(&["allow", &format!("file:{url}")]).success();
        assert_eq!(project.read("allowlists/default.lock").matches("findings = ").count(), number);
    }
}

#[test]
fn content_that_npm_would_read_as_members_waits() {
    let edits: [(usize, &[u8]); 9] = [
        (0, b"package/d.bin"),
        (157, b"a"),
        (158, b"\na"),
        (0, b"\0"),
        (13, b"/"),
        (14, b"\n/package.json"),
        (136, b"\x81"),
        (108, b"\x80\x7f"),
        (148, b"eight"),
    ];
    let (upstream, project) = registry(&[]);
    for (number, (at, edit)) in edits.into_iter().enumerate() {
        let mut bytes = crate::support::tar([("package/package.json", "{}"), ("package/d.bin", "data")]);
        let header = &mut bytes[1024..1536];
        header[at..][..edit.len()].copy_from_slice(edit);
        header[148..157].copy_from_slice(b"        0");
        let sum: u32 = header.iter().map(|byte| u32::from(*byte)).sum();
        header[148..156]
            .copy_from_slice(if at == 148 { format!("{sum:08o}") } else { format!("{sum:06o}\0 ") }.as_bytes());
        let url = upstream.add_file(&format!("/{number}.tgz"), crate::support::gzip(&bytes));
        project.door(&["allow", &format!("file:{url}")]).success();
        let lock = project.read("allowlists/default.lock");
        assert_eq!(lock.matches("findings = ").count(), number, "{edit:?} at {at}");
    }
}

#[test]
fn an_extended_header_that_npm_would_drop_or_carry_on_waits() {
    let bundled = "package/node_modules/y/package.json";
    let cases = [
        vec![pax("20 path=package/\u{20ac}\n"), file("package/a")],
        vec![pax("18 path=package/a\n"), member(b'5', "package/a", "link", ""), file("package/b")],
        vec![pax("019 path=package/a\n"), file(bundled)],
        vec![pax("9 size=2\n"), member(b'L', "long", "", "package/a"), file("package/a")],
        vec![pax("20 path=package/\u{20ac}\n"), file(bundled)],
        vec![pax("20 path=package/\u{20ac}\n"), file("package/d/")],
        vec![pax("12 path=123\n"), file("package/a")],
        vec![file("./c:node_modules/y/package.json")],
    ];
    all_but_the_first_wait("package/package.json", cases);
}

#[test]
fn a_name_that_a_long_pax_header_could_lose_waits() {
    let long = pax(&format!("494 comment={}\n20 path=package/\u{20ac}\n", "a".repeat(481)));
    let cases = [vec![long.clone(), file("package/\u{20ac}")], vec![long, file("package/bin/node")]];
    all_but_the_first_wait("package/package.json", cases);
}

#[test]
fn a_long_name_that_pnpm_gives_to_a_pax_header_waits() {
    let (long, time) = (member(b'L', "long", "", "package/a"), pax("11 mtime=1\n"));
    let cases = [vec![time.clone(), long.clone(), file("package/b")], vec![long, time, file("package/binding.gyp")]];
    all_but_the_first_wait("package/package.json", cases);
}

#[test]
fn a_small_size_in_binary_waits() {
    let mut header = tar::Header::from_byte_slice(&file("package/a")[..512]).clone();
    header.as_old_mut().size = [0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0];
    header.set_cksum();
    let cases = [vec![file("package/a")], vec![header.as_bytes().to_vec(), file("package/binding.gyp")]];
    all_but_the_first_wait("package/package.json", cases);
}

#[test]
fn a_bad_name_that_a_client_mends_into_a_manifests_waits() {
    let names =
        ["/etc/deep/a.json", "//package.json", "a/../../../binding.gyp", "a\\b/package.json", "//c:package.json"];
    all_but_the_first_wait("package/README", names.map(|name| vec![file(name)]));
}

#[test]
fn a_member_that_is_written_through_a_link_waits() {
    let targets = ["b", "package.json", "../../binding.gyp", "/package.json/", "setup.py"];
    let cases = targets.map(|target| vec![member(b'2', "package/a", target, ""), file("package/a")]);
    all_but_the_first_wait("package/README", cases);
}
