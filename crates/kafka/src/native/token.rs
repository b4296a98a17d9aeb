//! Hands OAUTHBEARER tokens to clients from another thread.
//!
//! The crate asks for a token only inside `poll`, and waits for it there. Here a client needs no
//! polling to get one, and never waits.

use std::ffi::{CString, c_char};
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{FutureProducer, Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaRespErr;

use super::{c_string, text};

pub(crate) struct Token {
    value: CString,
    /// Keys and values in turn.
    extensions: Vec<CString>,
    expires: SystemTime,
}

impl Token {
    pub fn new(value: &str, extensions: &[(String, String)], expires: SystemTime) -> Self {
        let extensions = extensions.iter().flat_map(|(key, value)| [key, value]);
        Self {
            value: c_string(value),
            extensions: extensions.map(|it| c_string(it)).collect(),
            expires,
        }
    }
}

/// The live clients that share one source of tokens.
#[derive(Default)]
pub(crate) struct TokenSubscribers(Mutex<State>);

#[derive(Default)]
struct State {
    clients: Vec<Pointer>,
    /// The newest token, or why there is no live one.
    latest: Option<Result<Token, CString>>,
}

#[derive(PartialEq)]
struct Pointer(*mut sys::rd_kafka_t);

// SAFETY: librdkafka's clients may be used from any thread.
unsafe impl Send for Pointer {}

impl TokenSubscribers {
    /// Gives the token to every client, including those that are created later.
    pub fn hand_out(&self, token: Token) {
        self.0.lock().replace(Ok(token));
    }

    /// The clients keep their token while it lasts. After that they report `problem` as their own.
    pub fn report(&self, problem: &str) {
        let mut state = self.0.lock();
        if !matches!(&state.latest, Some(Ok(token)) if token.expires > SystemTime::now()) {
            state.replace(Err(c_string(problem)));
        }
    }
}

impl State {
    fn replace(&mut self, latest: Result<Token, CString>) {
        self.latest = Some(latest);
        self.tell(&self.clients);
    }

    /// `clients` are among `self.clients`.
    fn tell(&self, clients: &[Pointer]) {
        for Pointer(client) in clients {
            // SAFETY: a client leaves the list, under the lock that is held here, before it is
            // destroyed. librdkafka copies the strings.
            unsafe {
                match &self.latest {
                    Some(Ok(token)) => set_token(*client, token),
                    Some(Err(problem)) => {
                        sys::rd_kafka_oauthbearer_set_token_failure(*client, problem.as_ptr());
                    }
                    None => {}
                }
            }
        }
    }
}

/// # Safety
/// `client` is live.
unsafe fn set_token(client: *mut sys::rd_kafka_t, token: &Token) {
    let expires = token.expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut extensions = Vec::from_iter(token.extensions.iter().map(|it| it.as_ptr()));
    let mut why = [0 as c_char; 256];
    unsafe {
        let code = sys::rd_kafka_oauthbearer_set_token(
            client,
            token.value.as_ptr(),
            expires.as_millis() as i64,
            c"sinkd".as_ptr(),
            extensions.as_mut_ptr(),
            extensions.len(),
            why.as_mut_ptr(),
            why.len(),
        );
        // A token can be refused only for its age, and the next one is on its way.
        if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            tracing::debug!("Kafka's client did not take a token: {}", text(why.as_ptr()));
        }
    }
}

/// One of the crate's clients, each of which keeps one native client for as long as it lives.
pub(crate) trait Native {
    fn native(&self) -> *mut sys::rd_kafka_t;
}

impl<C: ConsumerContext> Native for BaseConsumer<C> {
    fn native(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext + 'static> Native for ThreadedProducer<C> {
    fn native(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ClientContext + 'static> Native for FutureProducer<C> {
    fn native(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ClientContext> Native for AdminClient<C> {
    fn native(&self) -> *mut sys::rd_kafka_t {
        self.inner().native_ptr()
    }
}

/// A client that receives fresh tokens, if it needs any. It lends no `&mut` to the client, which
/// could then be swapped for another and dropped.
pub(crate) struct WithTokens<T: Native> {
    client: T,
    subscribers: Option<Arc<TokenSubscribers>>,
}

impl<T: Native> WithTokens<T> {
    pub fn new(client: T, subscribers: Option<Arc<TokenSubscribers>>) -> Self {
        if let Some(subscribers) = &subscribers {
            let mut state = subscribers.0.lock();
            state.clients.push(Pointer(client.native()));
            state.tell(&state.clients[state.clients.len() - 1..]);
        }
        Self { client, subscribers }
    }
}

impl<T: Native> Deref for WithTokens<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.client
    }
}

impl<T: Native> Drop for WithTokens<T> {
    fn drop(&mut self) {
        if let Some(subscribers) = &self.subscribers {
            let own = Pointer(self.client.native());
            subscribers.0.lock().clients.retain(|client| *client != own);
        }
    }
}
