mod bucket;
mod files;
mod identity;
mod logs;
mod switches;
mod uploads;

use self::bucket::Bucket;
use super::{HELLO, METRICS, machine_like};
use crate::support::{Project, Upstream};

const SECRET: &str = "the-secret-access-key";

/// A bucket that an operator has filled.
struct Fleet {
    bucket: Bucket,
    operator: Project,
    upstream: Upstream,
}

impl Fleet {
    fn new() -> Self {
        let upstream = Upstream::with_catalogue();
        let operator = Project::locked(&upstream, &format!("tripwires = [\"pypi:answers\"]\n{HELLO}"));
        Self::around(upstream, operator)
    }

    fn around(upstream: Upstream, operator: Project) -> Self {
        let fleet = Self { bucket: Bucket::start(), operator, upstream };
        fleet.operator.door(&["keys", "--out", ".door"]).success();
        fleet.join(&fleet.operator, "operator");
        fleet.operator.door(&["store", "push"]).success();
        fleet
    }

    /// `name` is also its access key's id, by which the bucket can refuse it.
    fn replica(&self, name: &str) -> Project {
        let project = machine_like(&self.operator);
        project.configure(&format!("{METRICS}\n[alerts]\nrevoke_on_tripwire = true"));
        self.join(&project, name);
        project
    }

    /// A machine with no lists and no state.
    fn harness(&self) -> Project {
        let project = Project::empty();
        self.join(&project, "harness");
        project
    }

    fn join(&self, project: &Project, name: &str) {
        project.write(".door/pass.key", self.operator.read(".door/pass.key"));
        project.write("secret", SECRET);
        project.configure(&format!(
            "[fleet]\nbucket = \"s3://door/prod\"\nendpoint = \"http://{}\"\nusername = \"{name}\"\n\
             password_file = \"secret\"\nreplica = \"{name}\"\nship_every = \"200ms\"",
            self.bucket.address
        ));
    }
}

#[test]
fn credentials_and_the_pass_key_are_explicit() {
    let (bucket, project) = (Bucket::start(), Project::empty());
    project.configure(&format!(
        "listen = \"127.0.0.1:0\"\n[fleet]\nbucket = \"s3://door\"\nendpoint = \"http://{}\"",
        bucket.address
    ));
    project.door(&["store", "push"]).exits(2).says("door.toml:").says("`password_env`");
    project.write("secret", SECRET);
    project.configure("[fleet]\nusername = \"a\"\npassword_file = \"secret\"");
    for command in [&["serve"][..], &["lockdown", "on"], &["sandbox", "create", "a"]] {
        project.door(command).exits(2).says("door keys");
    }
    assert_eq!(bucket.count(""), 0);
}

#[test]
fn the_bucket_cannot_send_the_door_elsewhere() {
    let fleet = Fleet::new();
    fleet.upstream.take_requests();
    fleet.bucket.state().redirect = Some(fleet.upstream.url("/elsewhere"));
    fleet.operator.door(&["store", "push"]).exits(1).says("s3://door/prod").never_says(SECRET);
    assert!(fleet.upstream.requests().is_empty());
}
