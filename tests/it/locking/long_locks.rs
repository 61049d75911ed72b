//! A long lock is read and written in pieces, of which nothing may show.

use super::*;

/// More than are written as one piece.
const FILES: usize = 70;

/// With a release and a crate before the files. Gives the lock's text too.
fn long_lock() -> (Project, String) {
    let upstream = with_files(&[wheel("a", "1", &[])]);
    upstream.add_crate(&Crate::new("c", "1.0.0"));
    let urls = Vec::from_iter((0..FILES).map(|number| upstream.add_file(&format!("/{number}"), number.to_string())));
    let project = Project::locked(&upstream, &format!("files = {urls:?}\npypi.a = '*'\ncargo.c = '*'\n"));
    let text = project.read(LOCK);
    (project, text)
}

#[test]
fn its_pieces_make_one_document_and_a_fault_in_the_last_has_its_line() {
    let (project, text) = long_lock();
    let headers = Vec::from_iter(text.split("\n\n").skip(1).map(|table| table.lines().next().unwrap()));
    assert_eq!(headers[..4], ["[inputs]", "[[pypi]]", "[[pypi.files]]", "[[cargo]]"]);
    assert_eq!(headers[4..], ["[[file]]"; FILES]);
    assert_eq!(entries(&project, "default", "file").len(), FILES);

    // The check takes a digest of all the pins that were read.
    let padded = text.replace("\n[[", &format!("\n# {}\n[[", "é".repeat(2000)));
    for whole in [padded.clone(), padded.replace('\n', "\r\n")] {
        project.write(LOCK, whole);
        project.door(&["lock", "--check"]).success();
    }
    let place = format!("default.lock:{}: ", padded.lines().count() + 1);
    for ending in ["sise = 1\n", "[inputs]\n", "<<<<<<< ours\n"] {
        project.write(LOCK, format!("{padded}{ending}"));
        project.door(&["lock"]).exits(2).says(&place);
    }
    project.write(LOCK, padded.replacen("[inputs]", "file = []\n[inputs]", 1));
    project.door(&["lock"]).exits(2).says("duplicate key");
}

#[test]
fn a_header_inside_a_string_opens_no_pin() {
    let upstream = with_files(&[wheel("a", "1", &[])]);
    let project = Project::locked(&upstream, "pypi.a = '*'\n");
    let reason = "\n[[pypi]]".repeat(10_000);
    project.write(LOCK, format!("{}yanked = '''{reason}'''\n", project.read(LOCK)));
    project.door(&["lock", "--check"]).exits(1).says("its lock was edited");
}
