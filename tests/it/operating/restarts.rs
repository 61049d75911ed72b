//! Commands that meet a door on its way down or up.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::thread;

use super::{HELLO, PAGE};
use crate::support::{Project, Upstream};

/// Stands in for a door, which reads one order for each of `answers`, and then is gone. Gives the orders.
fn door_that_answers(project: &Project, answers: &'static [&str]) -> thread::JoinHandle<Vec<String>> {
    let (lock, socket) = (File::open(project.path(".door")).unwrap(), project.path(".door/admin.sock"));
    lock.lock().unwrap();
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || {
        let take = |answer: &&str| {
            let (mut stream, mut order) = (listener.accept().unwrap().0, String::new());
            BufReader::new(&stream).read_line(&mut order).unwrap();
            stream.write_all(answer.as_bytes()).unwrap();
            order
        };
        let orders = answers.iter().map(take).collect();
        drop(listener);
        lock.unlock().unwrap();
        orders
    })
}

#[test]
fn an_order_that_a_closing_door_dropped_is_given_again() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    for command in
        [&["sandbox", "create", "a"][..], &["sandbox", "list"], &["allow", "pypi:shout==1.0.0"], &["lockdown", "on"]]
    {
        let closing = door_that_answers(&project, &[""]);
        project.door(command).success();
        closing.join().unwrap();
    }
    assert_eq!(project.events("sandbox").len(), 1);
    project.serve().get(PAGE).expect(403);
}

#[test]
fn passes_are_minted_throughout_restarts() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    thread::scope(|scope| {
        let restarting = scope.spawn(|| (0..5).for_each(|_| drop(project.serve().stop())));
        while !restarting.is_finished() {
            project.door(&["sandbox", "create", "a"]).success();
        }
    });
    project.door(&["audit", "verify"]).success();
}

#[test]
fn a_door_from_before_an_upgrade_gets_the_order_without_its_remarks() {
    let project = Project::locked(&Upstream::with_catalogue(), HELLO);
    const UNKNOWN: &str = concat!(
        r#"{"Err":{"message":"the running door does not know this command. Restart it, so that both are of one "#,
        r#"version","usage":false}}"#
    );
    let older = door_that_answers(&project, &[UNKNOWN, r#"{"Ok":"done"}"#]);
    project.door(&["lockdown", "on", "--reason", "a drill"]).success().says("too old");
    assert_eq!(older.join().unwrap()[1], "{\"lockdown\":true}\n");
}
