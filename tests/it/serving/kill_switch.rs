//! Revocation, lockdown and a new pass key.

use super::{Open, PAGE, start_download};

#[test]
fn each_switch_cuts_downloads_and_refuses_the_next_request() {
    let (open, path, bytes) = Open::with_large_file("");
    for (switch, status, reason) in [
        (&["sandbox", "revoke", "a"][..], 403, "revoked"),
        (&["sandbox", "rotate"], 401, "unauthenticated"),
        (&["lockdown", "on"], 403, "lockdown"),
    ] {
        let token = open.token(&["a"]);
        let (mut download, head) = start_download(&open.door.client(), &path, Some(&token));
        let (mut bystander, bystanders_head) = start_download(&open.door.client(), &path, None);
        open.project.door(switch).success();
        open.door.client().token(&token).get(PAGE).expect(status);
        assert_eq!(open.last_request()["reason"], reason);
        assert!(download.finish(head).body.len() < bytes.len() / 2);
        assert_eq!(bystander.finish(bystanders_head).body == bytes, reason != "lockdown");
    }
    open.project.door(&["lockdown", "off"]).success();
    open.door.get(PAGE).expect(200);
}

#[test]
fn a_download_that_the_kernel_already_holds_is_cut_too() {
    let (open, path, _) = Open::with_large_file("");
    for (name, ending) in
        [("closing", "Connection: close\r\n\r\n"), ("pipelining", "\r\nGET /nothing HTTP/1.1\r\n\r\n")]
    {
        let (token, mut connection) = (open.token(&[name]), open.door.client().connect().unwrap());
        connection
            .send(format!("GET {path} HTTP/1.1\r\nAuthorization: {token}\r\nRange: bytes=1-1000000\r\n{ending}"))
            .unwrap();
        let head = connection.response_head().unwrap().expect(206);
        open.project.door(&["sandbox", "revoke", name]).success();
        assert!(connection.finish(head).body.len() < 1_000_000, "{name}");
    }
}

#[test]
fn a_denial_and_an_expiry_cut_a_download() {
    let (open, path, bytes) = Open::with_large_file("");
    let brief = open.token(&["brief", "--ttl", "4s"]);
    let (mut expiring, head) = start_download(&open.door.client(), &path, Some(&brief));
    let (mut denied, denieds_head) = start_download(&open.door.client(), &path, None);
    crate::support::eventually("the expiry has cut it", || open.project.events("aborted").len() == 1);
    assert!(expiring.finish(head).body.len() < bytes.len());
    open.reload_with(&format!("deny = [\"file:*\"]\n{}", open.project.read("allowlists/default.toml")));
    assert!(denied.finish(denieds_head).body.len() < bytes.len());
}

#[test]
fn switches_work_while_the_door_is_down_and_survive_a_crash() {
    let open = Open::new();
    let [early, late, spared] = ["early", "late", "spared"].map(|name| open.token(&[name]));
    open.project.door(&["sandbox", "revoke", "early"]).success();
    let open = open.restart(|door, project| {
        door.kill();
        project.door(&["sandbox", "revoke", "late"]).success();
        project.door(&["lockdown", "on"]).success();
    });
    open.door.client().token(&spared).get(PAGE).expect(403);
    open.project.door(&["status"]).success().says("LOCKDOWN");
    open.project.door(&["lockdown", "off"]).success();
    for (token, status) in [(early, 403), (late, 403), (spared, 200), (open.token(&["early"]), 200)] {
        open.door.client().token(&token).get(PAGE).expect(status);
    }
    assert_eq!(open.project.events("lockdown").len(), 2);
}

#[test]
fn a_wrong_configuration_does_not_keep_a_door_open() {
    let open = Open::new();
    open.project.configure("misspelt = true");
    open.project.door(&["lockdown", "on"]).exits(2).says("has obeyed");
    open.project.door(&["lockdown", "off"]).exits(2);
    open.door.get(PAGE).expect(403);

    let open = Open::new().restart(|door, project| {
        door.stop();
        let good = project.read("door.toml");
        project.configure("misspelt = true");
        project.door(&["lockdown", "on"]).exits(2).says("though the next on");
        project.write("door.toml", good);
    });
    open.door.get(PAGE).expect(403);
}

#[test]
fn a_revocation_outlasts_a_key_that_comes_back() {
    let open = Open::new();
    let (token, key) = (open.token(&["a"]), open.project.read(".door/pass.key"));
    open.project.door(&["sandbox", "revoke", "a"]).success();
    let open = open.restart(|door, project| {
        door.stop();
        project.door(&["sandbox", "rotate"]).success();
        std::fs::remove_file(project.path(".door/pass.key")).unwrap();
        project.door(&["sandbox", "rotate"]).exits(2).says("DOOR_PASS_KEY_FILE");
        project.write(".door/pass.key", key);
    });
    open.door.client().token(&token).get(PAGE).expect(403);
}

#[test]
fn a_shell_that_names_another_key_than_the_door_rotates_nothing_and_is_warned_when_it_mints() {
    let Open { door, mut project, upstream: _upstream } = Open::new();
    door.stop();
    let unused = project.read(".door/pass.key");
    project.set_env("DOOR_PASS_KEY_FILE", "service.key");
    project.serve().stop();
    project.door(&["sandbox", "create", "a"]).success().never_says("warning");
    project.set_env("DOOR_PASS_KEY_FILE", ".door/pass.key");
    project.door(&["sandbox", "rotate"]).exits(2).says("no pass has ended").says("service.key");
    assert_eq!(project.read(".door/pass.key"), unused);
    project.door(&["sandbox", "create", "a"]).success().says("would refuse this token");
    project.set_env("DOOR_PASS_KEY_FILE", "./service.key");
    project.door(&["sandbox", "rotate"]).success();
    // A key that has moved is still the door's.
    std::fs::rename(project.path("service.key"), project.path("moved.key")).unwrap();
    project.set_env("DOOR_PASS_KEY_FILE", "moved.key");
    project.door(&["sandbox", "create", "a"]).success().never_says("warning");
    project.door(&["sandbox", "rotate"]).success();
}

#[test]
fn revoking_a_networks_name_says_what_would_stop_it() {
    let open = Open::with("[[network]]\ncidr = \"127.0.0.1\"\nlist = \"default\"\nname = \"ci\"");
    let pass = open.sandbox(&["ci"]);
    open.project.door(&["sandbox", "revoke", "ci"]).success().says("STILL SERVED").says("door lockdown on");
    pass.get(PAGE).expect(403);
}
