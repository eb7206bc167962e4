//! Faults to order, and a log of calls, for any API that the lab serves or forwards.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::http::{Call, Response, reply};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An error in the API's own format, with this status and code. The call has no effect.
    Refuse(u16, &'static str),
    /// A proxy's 502 page, without JSON. The call has no effect.
    BadGateway,
    /// The connection closes and the call has no effect.
    LoseRequest,
    /// The call takes effect, then the connection closes.
    LoseReply,
    /// The call takes effect at once and is answered late.
    DelayReply(Duration),
}

type Hook = Arc<dyn Fn(&Call) + Send + Sync>;

/// What happens to which calls. A rule applies until cleared, unless limited with [`Rule::times`].
pub struct Rule {
    applies: Box<dyn FnMut(&Call) -> bool + Send>,
    remaining: usize,
    effect: Effect,
}

#[derive(Clone, Default)]
struct Effect {
    fault: Option<Fault>,
    before: Option<Hook>,
    after: Option<Hook>,
}

impl Rule {
    /// For calls that fit a pattern of [`Call::is`].
    pub fn on(pattern: &'static str) -> Self {
        Self::when(move |call| call.is(pattern))
    }

    pub fn when(applies: impl FnMut(&Call) -> bool + Send + 'static) -> Self {
        Self { applies: Box::new(applies), remaining: usize::MAX, effect: Effect::default() }
    }

    pub fn times(self, remaining: usize) -> Self {
        Self { remaining, ..self }
    }

    pub fn fault(mut self, fault: Fault) -> Self {
        self.effect.fault = Some(fault);
        self
    }

    /// Runs `hook` when the call has arrived and has had no effect yet.
    pub fn before(mut self, hook: impl Fn(&Call) + Send + Sync + 'static) -> Self {
        self.effect.before = Some(Arc::new(hook));
        self
    }

    /// Runs `hook` when the call has taken effect and the caller does not know yet.
    pub fn after(mut self, hook: impl Fn(&Call) + Send + Sync + 'static) -> Self {
        self.effect.after = Some(Arc::new(hook));
        self
    }
}

/// A call and the status of its reply, if the API got as far as making one.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub call: Call,
    pub status: Option<u16>,
}

/// Stands between a caller and an API.
#[derive(Default)]
pub struct Traffic {
    rules: Mutex<Vec<Rule>>,
    log: Mutex<Vec<Exchange>>,
}

impl Traffic {
    /// Adds a rule. Of several that apply to a call, the oldest wins.
    pub fn inject(&self, rule: Rule) {
        self.rules.lock().unwrap().push(rule);
    }

    pub fn clear_rules(&self) {
        self.rules.lock().unwrap().clear();
    }

    pub fn log(&self) -> Vec<Exchange> {
        self.log.lock().unwrap().clone()
    }

    /// The calls so far that fit a pattern of [`Call::is`].
    pub fn calls(&self, pattern: &str) -> Vec<Call> {
        let log = self.log.lock().unwrap();
        log.iter().map(|exchange| &exchange.call).filter(|call| call.is(pattern)).cloned().collect()
    }

    /// Logs `call` and lets `answer` handle it, as far as the rules allow. `refuse` words an error.
    pub async fn pass(
        &self,
        call: &Call,
        refuse: impl FnOnce(u16, &'static str) -> Response,
        answer: impl Future<Output = Result<Response>>,
    ) -> Result<Response> {
        let entry = {
            let mut log = self.log.lock().unwrap();
            log.push(Exchange { call: call.clone(), status: None });
            log.len() - 1
        };
        let Effect { fault, before, after } = self.effect_on(call);
        before.inspect(|hook| hook(call));
        let response = match fault {
            Some(Fault::Refuse(status, code)) => refuse(status, code),
            Some(Fault::BadGateway) => reply(502, "text/html", "<html><h1>502 Bad Gateway</h1></html>"),
            Some(Fault::LoseRequest) => bail!("the request is lost"),
            _ => answer.await?,
        };
        self.log.lock().unwrap()[entry].status = Some(response.status().as_u16());
        after.inspect(|hook| hook(call));
        match fault {
            Some(Fault::LoseReply) => bail!("the reply is lost"),
            Some(Fault::DelayReply(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        Ok(response)
    }

    fn effect_on(&self, call: &Call) -> Effect {
        for rule in self.rules.lock().unwrap().iter_mut() {
            if rule.remaining > 0 && (rule.applies)(call) {
                rule.remaining -= 1;
                return rule.effect.clone();
            }
        }
        Effect::default()
    }
}
