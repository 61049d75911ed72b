//! What is left of a request once it is decided: the wait for its record, and then its response.
//!
//! Hundreds may wait at once. They hold no more than this, so that all the rest is freed, and used for the next
//! request, while it is still in the processor's cache.

use std::rc::Rc;

use futures_util::FutureExt;
use http::header::CONNECTION;
use http::{HeaderMap, HeaderValue, Response};
use tokio::sync::oneshot;

use super::body::Body;
use super::clients::Identity;
use super::connection_state::Connection;
use super::connection_table::{Channel, Phase};
use super::delivery::Delivery;
use super::grant::Grant;
use super::recorder::Recorded;
use super::{Gate, refusal};
use crate::link::{Entry, Report};
use crate::policy::pass::Spent;

pub enum Reply {
    /// A refusal, which has waited for its record already.
    Refused(Response<Body>),
    Granted(Recording, Grant, HeaderMap, Rc<Delivery>),
    /// To a CONNECT that is on record.
    Connected,
}

/// A record on its way to the disk, and what its client has paid for it.
pub struct Recording {
    recorded: oneshot::Receiver<Recorded>,
    identity: Identity,
    cost: Spent,
}

impl Recording {
    /// Charges the pass at once, so that requests in flight cannot overdraw it.
    pub fn start(gate: &Gate, identity: &Identity, report: Report<'_>, delivery: Option<Rc<Delivery>>) -> Self {
        let mut cost = Spent::default();
        cost.charge(report.reason, delivery.as_ref().map_or(0, |delivery| delivery.length));
        adjust(identity, u64::saturating_add, cost);
        identity.pass().inspect(|held| held.unrecorded.update(|count| count + 1));
        Self { recorded: gate.recorder.record(&Entry::Request(report), delivery), identity: identity.clone(), cost }
    }

    /// Refunds what gets no record.
    pub fn finish(self) -> impl Future<Output = Option<Recorded>> + Unpin {
        let Self { recorded, identity, cost } = self;
        recorded.map(move |recorded| {
            identity.pass().inspect(|held| held.unrecorded.update(|count| count - 1));
            recorded.inspect_err(|_| adjust(&identity, u64::saturating_sub, cost)).ok()
        })
    }
}

impl Reply {
    pub fn response(self, connection: &Connection) -> impl Future<Output = Response<Body>> + Unpin + use<> {
        let (gate, channel, encrypted) = (connection.gate, connection.channel.clone(), connection.encrypted);
        let ready = |response| std::future::ready(response).left_future();
        match self {
            Self::Connected => {
                channel.enter(Phase::Flowing);
                ready(Response::new(Body::EMPTY))
            }
            Self::Refused(response) => ready(let_flow(gate, &channel, response)),
            Self::Granted(recording, grant, headers, delivery) => {
                let respond = move |recorded: Option<Recorded>| {
                    let granted = |recorded| grant.respond(headers, recorded, delivery, &channel, encrypted);
                    let_flow(gate, &channel, recorded.map_or_else(refusal::unrecorded, granted))
                };
                recording.finish().map(respond).right_future()
            }
        }
    }
}

fn let_flow(gate: &Gate, channel: &Channel, mut response: Response<Body>) -> Response<Body> {
    if gate.draining.get() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    channel.enter(Phase::Flowing);
    response
}

fn adjust(identity: &Identity, by: fn(u64, u64) -> u64, cost: Spent) {
    if let Some(held) = identity.pass() {
        held.spent
            .update(|spent| Spent { requests: by(spent.requests, cost.requests), bytes: by(spent.bytes, cost.bytes) });
    }
}
