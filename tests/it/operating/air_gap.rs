use std::fs;

use super::{HELLO, SHOUT, machine_like, wheel_path};
use crate::support::{Project, Upstream, catalogue};

fn export(project: &Project) -> Vec<u8> {
    project.door(&["store", "export", "--out", "files.tar"]).success();
    fs::read(project.path("files.tar")).unwrap()
}

#[test]
fn a_running_door_serves_an_import_at_once() {
    let upstream = Upstream::with_catalogue();
    let list = format!("{HELLO}[cargo]\nadder = \"=1.0.0\"\n[oci]\n\"docker.io/library/base\" = [\"1.0\"]");
    let outside = Project::locked(&upstream, &list);
    let archive = export(&outside);
    fs::remove_dir_all(outside.path(".door/store")).unwrap();
    assert!(export(&outside) == archive, "what the store lacks is fetched, and the archive is the same");

    let inside = machine_like(&outside);
    let door = inside.serve();
    door.get(&wheel_path("hello")).expect(502);
    inside.write("files.tar", archive);
    let report = inside.door(&["store", "import", "files.tar", "--json"]).success().json();
    assert_eq!(door.get(&wheel_path("hello")).expect(200).body, catalogue::wheel("hello", "1.0.0").bytes);
    door.get("/cargo/crates/adder/1.0.0/download").expect(200);
    door.get("/v2/library/base/manifests/1.0").expect(200);
    assert_eq!(report["imported"], inside.events("fetch").len());
    inside.door(&["store", "import", "files.tar"]).success().says("Imported 0 files");
}

#[test]
fn a_damaged_or_hostile_archive_changes_nothing() {
    let upstream = Upstream::with_catalogue();
    let outside = Project::locked(&upstream, &format!("{HELLO}shout = \"==1.0.0\""));
    let (good, inside) = (export(&outside), machine_like(&outside));
    let last = good.iter().rposition(|byte| *byte != 0).unwrap();
    let mut flipped = good.clone();
    flipped[last] ^= 1;
    let replaced = |from: &str, to: &str| {
        let (mut bytes, at) = (good.clone(), memchr::memmem::find(&good, from.as_bytes()).unwrap());
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        bytes
    };
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    let mut extended = tar::Builder::new(good[..good.len() - 1024].to_vec());
    extended.append_link(&mut link, "sha256", "../..").unwrap();

    for (bytes, why) in [
        (Vec::new(), "door-store.json"),
        (b"<html>".repeat(200), "door-store.json"),
        (flipped, "has sha256"),
        (good[..last].to_vec(), "cut short"),
        (replaced("sha256/", "../../."), "not where it belongs"),
        (replaced("\"version\":1", "\"version\":2"), "Upgrade door"),
        (extended.into_inner().unwrap(), "more than it lists"),
        ([&good[..], b"more"].concat(), "more than it lists"),
    ] {
        inside.write("files.tar", bytes);
        inside.door(&["store", "import", "files.tar"]).exits(1).says("nothing was imported").says(why);
        assert!(inside.files(".door").is_empty(), "{why}");
    }
}

#[test]
fn only_what_a_lock_pins_comes_in() {
    let upstream = Upstream::with_catalogue();
    let inside = machine_like(&Project::locked(&upstream, SHOUT));
    inside.write("files.tar", export(&Project::locked(&upstream, &format!("{HELLO}shout = \"==1.0.0\""))));
    inside.door(&["store", "import", "files.tar"]).exits(1).says("no lock");
    assert!(inside.files(".door").is_empty());
    inside.door(&["store", "import", "files.tar", "--skip-unpinned"]).success();
    let stored = ["shout", "hello"].map(|name| inside.stored(&catalogue::wheel(name, "1.0.0").sha256()).is_some());
    assert_eq!(stored, [true, false]);
}
