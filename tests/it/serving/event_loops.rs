//! Several event loops are one gate. Connections go round in turn, so each test here has some on every loop.

use std::collections::BTreeSet;

use super::{Open, PAGE, get_request, start_download, wheel_path};
use crate::support::{catalogue, eventually};

const CONNECTIONS: usize = 12;

/// Runs `client` on many threads at once, and gives all that they return.
fn race<T: Send>(client: impl Fn(usize) -> Vec<T> + Sync) -> Vec<T> {
    let client = &client;
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..CONNECTIONS).map(|number| scope.spawn(move || client(number))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn loops_that_race_for_a_budget_spend_exactly_that() {
    let (open, size) = (Open::new(), catalogue::wheel("hello", "1.0.0").bytes.len());
    let bytes = (150 * size + size / 2).to_string();
    for budget in [["--max-requests", "150"], ["--max-bytes", &bytes]] {
        let (client, token) = (open.door.client(), open.token(&["a", budget[0], budget[1]]));
        let request = get_request(&wheel_path(), Some(&token));
        let served = race(|_| {
            let mut connection = client.connect().unwrap();
            let statuses = std::iter::repeat_with(|| connection.exchange(&request).unwrap().status);
            statuses.take(200).take_while(|status| *status == 200).collect()
        });
        assert_eq!(served.len(), 150, "{budget:?}");
    }
    let refused = open.project.requests().into_iter().filter(|record| record["status"] != 200);
    assert_eq!(Vec::from_iter(refused.map(|record| record["reason"].clone())), ["budget"; 2 * CONNECTIONS]);
}

#[test]
fn tokens_that_are_opened_at_once_each_get_their_own_pass() {
    let open = Open::new();
    let mint = necessary_door::harness::passes::Mint::new(&open.project.path(".door/pass.key")).unwrap();
    let client = open.door.client();
    let names = race(|number| {
        let mut connection = client.connect().unwrap();
        let ask = |turn| {
            let name = format!("eval-{number}-{turn}");
            let token = mint.token(&name, std::time::Duration::from_secs(3600), 10).unwrap();
            connection.exchange(get_request(&format!("/pypi/simple/{name}/"), Some(&token))).unwrap().expect(404);
            name
        };
        (0..10).map(ask).collect()
    });
    let records = open.project.requests();
    assert_eq!(records.len(), names.len());
    for record in records {
        assert_eq!(record["path"], format!("/pypi/simple/{}/", record["sandbox"].as_str().unwrap()));
    }
}

#[test]
fn each_switch_has_reached_every_loop_when_it_returns() {
    let (open, path, bytes) = Open::with_large_file("");
    let (client, mut cut) = (open.door.client(), 0);
    for (switch, status) in
        [(&["sandbox", "revoke", "a"][..], 403), (&["sandbox", "rotate"], 401), (&["lockdown", "on"], 403)]
    {
        let token = open.token(&["a"]);
        let downloads = [(); 3].map(|()| start_download(&client, &path, Some(&token)));
        let mut idle = [(); 3].map(|()| client.connect().unwrap());
        let mut ask = |status| {
            for connection in &mut idle {
                connection.exchange(get_request(PAGE, Some(&token))).unwrap().expect(status);
            }
        };
        ask(200);
        open.project.door(switch).success();
        for (mut download, head) in downloads {
            assert!(download.finish(head).body.len() < bytes.len() / 2, "{switch:?}");
            cut += 1;
        }
        ask(status);
    }
    eventually("every cut is on record", || open.project.events("aborted").len() == cut);
    let number = |record: &serde_json::Value, field: &str| record[field].as_u64().unwrap();
    let downloads = open.project.requests().into_iter().filter(|record| record["path"] == path);
    assert_eq!(
        BTreeSet::from_iter(open.project.events("aborted").iter().map(|record| number(record, "request"))),
        downloads.map(|record| number(&record, "seq")).collect()
    );
}

#[test]
fn a_pass_has_one_share_of_connections_on_all_loops() {
    let open = Open::with("limits.connections_per_identity = 4");
    let (client, token) = (open.door.client(), open.token(&["a"]));
    let answers = race(|number| {
        let mut connection = client.clone().source(&format!("127.0.0.{}", 2 + number)).connect().unwrap();
        vec![(connection.exchange(get_request(PAGE, Some(&token))).unwrap().status, connection)]
    });
    let count = |wanted| answers.iter().filter(|(status, _)| *status == wanted).count();
    assert_eq!((count(200), count(429)), (4, CONNECTIONS - 4));
}

#[cfg(target_os = "linux")]
#[test]
fn connections_go_round_the_loops() {
    let open = Open::new();
    let gate = open.status()["gate"]["pid"].as_u64().unwrap();
    // Each loop's epoll instance lists the descriptors that it watches. A copy of one lists the same.
    let watched = || {
        let listed = std::fs::read_dir(format!("/proc/{gate}/fdinfo")).unwrap().filter_map(|entry| {
            let info = std::fs::read_to_string(entry.unwrap().path()).ok()?;
            let descriptors = info.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next());
            Some(BTreeSet::from_iter(descriptors.map(String::from)))
        });
        listed.filter(|descriptors| !descriptors.is_empty()).collect::<BTreeSet<_>>()
    };
    let connect = |_| {
        let mut connection = open.door.client().connect().unwrap();
        connection.exchange(get_request(PAGE, None)).unwrap().expect(200);
        connection
    };
    // After an answer, the listeners are among them.
    let _first = connect(0);
    let before: BTreeSet<_> = watched().into_iter().flatten().collect();
    let _more = Vec::from_iter((0..6).map(connect));
    assert_eq!(Vec::from_iter(watched().iter().map(|now| now.difference(&before).count())), [2, 2, 2]);
}

#[test]
fn their_number_is_a_setting_that_needs_a_restart() {
    let open = Open::with("event_loops = 1");
    open.door.get(&wheel_path()).expect(200);
    assert_eq!(open.status()["gate"]["event_loops"], 1);
    for (count, advice) in [(0, "give 1 to 64"), (65, "give 1 to 64"), (64, "Restart the door")] {
        open.project.configure(&format!("event_loops = {count}"));
        open.project.door(&["reload"]).exits(2).says(advice);
    }
    let open = open.restart(|door, _| drop(door.stop()));
    (0..64).for_each(|_| drop(open.door.get(&wheel_path()).expect(200)));
    let open = open.restart(|door, project| {
        door.stop();
        project.write("door.toml", project.read("door.toml").replace("event_loops = 64\n", ""));
    });
    assert_eq!(open.status()["gate"]["event_loops"], std::thread::available_parallelism().unwrap().get().min(8));
}
