use serde_json::json;

use super::*;
use crate::audit::Reason;
use crate::policy::pass::{Controls, Pass, PassId, Spent};

fn pass() -> Pass {
    let pass = json!({
        "id": "000000000000000000000000000000ab", "name": "job", "list": "default", "deny": ["pypi:a"],
        "as_of": day("2020-01-01"), "max_requests": 3, "max_bytes": 100, "labels": {"team": "x"},
        "issued": day(NOW), "expires": day("2026-01-01"),
    });
    serde_json::from_str(&pass.to_string()).unwrap()
}

#[test]
fn a_sandbox_cannot_be_named_like_a_client_without_a_pass() {
    for name in ["a", "1-b_c.d:e/f@g", &"a".repeat(128)] {
        assert_eq!(Pass::parse_name(name).as_deref(), Ok(name));
    }
    for name in ["anonymous", "unauthenticated", "", "-a", "a b", "a\n", "é", &"a".repeat(129)] {
        assert!(Pass::parse_name(name).is_err(), "{name}");
    }
}

#[test]
fn a_budget_can_be_spent_exactly_and_no_further() {
    for (requests, bytes, more, expected) in [
        (0, 0, 100, true),
        (0, 0, 101, false),
        (2, 99, 1, true),
        (2, 99, 2, false),
        (3, 0, 0, false),
        (4, 0, 0, false),
        (0, 100, 0, false),
        (0, 1, u64::MAX, false),
    ] {
        assert_eq!(pass().affords(Spent { requests, bytes }, more), expected, "{requests}, {bytes}, {more}");
    }
    assert!(Pass { max_bytes: None, ..pass() }.affords(Spent { requests: 2, bytes: u64::MAX }, 1));
}

#[test]
fn every_request_is_charged_unless_the_pass_was_not_honoured() {
    for (reason, requests, bytes) in [
        (Reason::Pinned, 2, 15),
        (Reason::NotAllowed, 2, 15),
        (Reason::Tripwire, 2, 15),
        (Reason::Revoked, 1, 10),
        (Reason::Lockdown, 1, 10),
        (Reason::Unauthenticated, 1, 10),
    ] {
        let mut spent = Spent { requests: 1, bytes: 10 };
        spent.charge(reason, 5);
        assert_eq!(spent, Spent { requests, bytes }, "{reason:?}");
    }
}

#[test]
fn a_pass_comes_back_whole_from_its_record() {
    let (pass, narrowing) = (pass(), pass().narrowing());
    assert_eq!((pass.id, &*pass.terms().pass), (PassId(0xab), "000000000000000000000000000000ab"));
    assert_eq!((&*words(&narrowing.deny), narrowing.as_of), ("pypi:a", Some(day("2020-01-01"))));
    assert_eq!(Pass::from_terms("job".into(), pass.terms()), Ok(pass));
    assert_fails("xyz".parse::<PassId>(), "32 hex digits");
}

#[test]
fn revoking_a_name_or_replacing_the_key_ends_the_passes_issued_until_then() {
    let (before, after) = ("2025-05-31", "2025-06-02");
    for (revocations, rotated, expected) in [
        (vec![], None, false),
        (vec![("job", before)], None, false),
        (vec![("job", NOW)], None, true),
        (vec![("other", after)], None, false),
        (vec![("job", before), ("job", after)], None, true),
        (vec![("job", after), ("job", before)], None, true),
        (vec![], Some(before), false),
        (vec![("job", before)], Some(NOW), true),
        (vec![("job", after)], Some(before), true),
    ] {
        let mut controls = Controls { key_rotated: rotated.map(day), ..Controls::default() };
        revocations.iter().for_each(|(name, until)| controls.revoke(name, day(until)));
        assert_eq!(controls.revokes(&pass()), expected, "{revocations:?}, {rotated:?}");
    }
}

#[test]
fn the_latest_setting_of_lockdown_holds_and_in_a_tie_lockdown_does() {
    assert!(Controls::default().is_later(false, day(NOW)));
    for (lockdown, on, set, expected) in [
        (true, false, "2025-06-02", true),
        (false, true, "2025-05-31", false),
        (false, true, NOW, true),
        (true, false, NOW, false),
        (true, true, NOW, false),
    ] {
        let controls = Controls { lockdown, lockdown_set: Some(day(NOW)), ..Controls::default() };
        assert_eq!(controls.is_later(on, day(set)), expected, "{lockdown} to {on} at {set}");
    }
}

#[test]
fn a_revoked_pass_is_dropped_at_its_expiry_and_stays_ended() {
    let lasting = |id, issued, expires| Pass { id: PassId(id), issued: day(issued), expires: day(expires), ..pass() };
    let (early, late) = (lasting(1, "2025-01-02", "2025-01-10"), lasting(2, "2025-01-01", "2025-03-01"));
    let mut revoked = crate::policy::RevokedPasses::default();
    assert!(revoked.add(late.in_short()) && revoked.add(early.in_short()) && !revoked.add(early.in_short()));
    assert!(!revoked.ends(&Pass { id: PassId(3), ..early.clone() }));
    // The last is a clock that has gone back.
    for (now, dropped) in [("2025-01-09", 0), ("2025-01-10", 1), ("2025-01-03", 0)] {
        assert_eq!(revoked.prune(day(now)), dropped, "{now}");
        assert!(revoked.ends(&early) && revoked.ends(&late), "{now}");
    }
    assert_eq!((revoked.live().len(), revoked.add(early.in_short())), (1, false));
    // One that outlasts what was dropped, and one that was minted after a clock that was ahead had been mended.
    for spared in [lasting(4, "2025-01-01", "2025-01-11"), lasting(5, "2025-01-03", "2025-01-04")] {
        assert!(!revoked.ends(&spared), "{spared:?}");
    }
}
