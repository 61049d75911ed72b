use crate::support::Project;

#[test]
fn every_shell_gets_a_script_and_no_file_is_made() {
    let project = Project::empty();
    let before = project.files("");
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        project.door(&["completions", shell]).success().says("lockdown").says("max-requests");
    }
    project.door(&["completions", "fish"]).never_says("\"gate\"");
    project.door(&["completions", "csh"]).exits(2).says("bash");
    assert_eq!(project.files(""), before);
}

#[test]
fn each_public_command_has_a_manual_page() {
    let project = Project::empty();
    assert_eq!(project.door(&["man", "--out", "man/man1", "--json"]).success().json()["page"], "man/man1/door.1");
    assert!(project.read("man/man1/door.1").contains("door\\-serve(1)"));
    assert!(project.read("man/man1/door-audit-verify.1").contains("since"));
    assert!(!project.path("man/man1/door-gate.1").exists());

    project.door(&["man", "--out", "man/man1/door.1"]).exits(1).says("man/man1/door.1");
}
