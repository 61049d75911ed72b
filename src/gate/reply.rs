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
use super::charge::Charge;
use super::connection_state::Connection;
use super::connection_table::{Channel, Phase};
use super::delivery::Delivery;
use super::grant::Grant;
use super::recorder::Recorded;
use super::{Gate, refusal};
use crate::link::{Entry, Report};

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
    charge: Charge,
}

impl Recording {
    pub fn start(gate: &Gate, charge: Charge, report: Report<'_>, delivery: Option<Rc<Delivery>>) -> Self {
        Self { recorded: gate.recorder.record(&Entry::Request(report), delivery), charge }
    }

    pub fn finish(self) -> impl Future<Output = Option<Recorded>> + Unpin {
        let Self { recorded, charge } = self;
        recorded.map(move |recorded| {
            charge.settle(recorded.is_ok());
            recorded.ok()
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
