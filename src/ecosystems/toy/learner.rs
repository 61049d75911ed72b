//! How toys are recorded.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{TOY, Toy};
use crate::error::Result;
use crate::resolve::learn::{Answer, Learner, Learnt, Rehearsal, Visit};
use crate::upstream::below;

impl Learner for Toy {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        let answer = async {
            let (remote, home) = rehearsal.upstreams.registry(TOY, &visit.upstream)?;
            let (name, version) = (visit.route.text("name"), visit.route.get("version"));
            let path = version.map_or(format!("{name}.json"), |version| format!("{name}-{version}.toy"));
            let learnt = version.and(visit.route.package()).map(|package| Learnt::new(package, None));
            Ok(Answer::forward(remote, below(home, &path), learnt))
        };
        answer.boxed()
    }
}
