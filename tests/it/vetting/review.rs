//! A review opens with what the code can reach, and the riskiest comes first.

use serde_json::json;

use super::{LIST, approve, each};
use crate::support::{Crate, Project, Release, Upstream};

#[test]
fn reviews_open_with_what_the_code_reaches_and_the_riskiest_is_first() {
    let upstream = Upstream::start();
    let script = |name, code: &str| Crate::new(name, "1.0.0").file("build.rs", code);
    for package in [
        script("calm", "fn main() {}"),
        script("probes", "fn main() {\n    Command::new(rustc);\n}"),
        script("sends", "mod wire;\nfn main() {}")
            .file("wire.rs", "\n\nfn a() { TcpStream::connect(env::var(\"A\")); }"),
    ] {
        upstream.add_crate(&package);
    }
    upstream.add_distribution(&Release::new("reads", "1.0").file("setup.py", "\nopen('/etc/passwd')").sdist());
    let project =
        Project::locked(&upstream, "[pypi]\nreads = \"*\"\n[cargo]\ncalm = \"1\"\nprobes = \"1\"\nsends = \"1\"");
    let before = project.read(LIST);

    let report = approve(&project, &["--pending", "--dry-run", "--json"]).success().json();
    let order = ["cargo:sends@1.0.0", "cargo:probes@1.0.0", "pypi:reads==1.0", "cargo:calm@1.0.0"];
    assert_eq!(each(&report["reviewed"], "package"), order);
    assert_eq!(report["reviewed"][0]["reach"], json!({"network": {"wire.rs": [3]}, "environment": {"wire.rs": [3]}}));
    assert_eq!(report["reviewed"][2]["reach"], json!({"files": {"setup.py": [2]}}));

    let text = approve(&project, &["--pending", "--dry-run"]).success().stdout;
    let places = [
        "network        wire.rs:3",
        "--- wire.rs",
        "3 | fn a()",
        "--- build.rs",
        "processes      build.rs:2",
        "no network",
    ];
    assert!(places.map(|place| text.find(place).expect(place)).is_sorted(), "{text}");
    assert_eq!(project.read(LIST), before);
}
