//! A stand-in for the Kubernetes API server: pods in pages, a watch, and streaming logs, over TLS.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::server::TlsStream;

#[derive(Default)]
pub struct Pod {
    pub is_pending: bool,
    pub has_ended: bool,
    /// One for each container that it has had.
    logs: Vec<Vec<(Timestamp, String)>>,
}

impl Pod {
    fn to_json(&self, name: &str, version: usize) -> Value {
        let state = match (self.is_pending, self.has_ended) {
            (true, _) => json!({"waiting": {}}),
            (_, true) => json!({"terminated": {"exitCode": 0}}),
            _ => json!({"running": {}}),
        };
        let restarts = self.logs.len() - 1;
        let last = if restarts > 0 { json!({"terminated": {"exitCode": 1}}) } else { json!({}) };
        json!({
            "metadata": {"name": name, "uid": format!("uid-{name}"), "resourceVersion": version.to_string()},
            "status": {"containerStatuses": [
                {"name": "sidecar", "restartCount": 7, "state": {"waiting": {}}},
                {"name": "loadgen", "restartCount": restarts, "state": state, "lastState": last},
            ]},
        })
    }
}

#[derive(Default)]
pub struct Cluster {
    pub token: String,
    /// Breaks every stream, and answers 503.
    pub is_down: bool,
    pub serves_only_logs: bool,
    pods: BTreeMap<String, Pod>,
    events: Vec<Value>,
    /// A watch from before this version is told that it has expired.
    compacted: usize,
}

impl Cluster {
    /// Creates the pod if it is new.
    pub fn set(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let kind = if self.pods.contains_key(name) { "MODIFIED" } else { "ADDED" };
        let pod =
            self.pods.entry(name.into()).or_insert(Pod { logs: vec![vec![]], ..Pod::default() });
        change(pod);
        self.events.push(json!({"type": kind, "object": pod.to_json(name, self.events.len() + 1)}));
    }

    pub fn restart(&mut self, name: &str) {
        self.set(name, |pod| pod.logs.push(Vec::new()));
    }

    pub fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap().to_json(name, self.events.len() + 1);
        self.events.push(json!({"type": "DELETED", "object": pod}));
    }

    pub fn print(&mut self, name: &str, line: String) {
        self.pods.get_mut(name).unwrap().logs.last_mut().unwrap().push((Timestamp::now(), line));
    }

    pub fn compact(&mut self) {
        self.compacted = self.events.len();
    }
}

type Shared = Arc<watch::Sender<Cluster>>;
type Parameters = Query<HashMap<String, String>>;

pub struct ApiServer {
    pub url: String,
    pub certificate: String,
    cluster: Shared,
    _runtime: Runtime,
}

impl ApiServer {
    pub fn start(token: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let cluster =
            Arc::new(watch::Sender::new(Cluster { token: token.into(), ..Cluster::default() }));
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![own.cert.der().clone()], key).unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let routes = Router::new()
            .route("/api/v1/namespaces/bench/pods", get(pods))
            .route("/api/v1/namespaces/bench/pods/{name}/log", get(log))
            .layer(from_fn_with_state(cluster.clone(), admit))
            .with_state(cluster.clone());
        runtime.spawn(async { axum::serve(Tls(socket, Arc::new(tls).into()), routes).await });
        Self { url, certificate: own.cert.pem(), cluster, _runtime: runtime }
    }

    /// The monitor sees all of `change` or none of it.
    pub fn change(&self, change: impl FnOnce(&mut Cluster)) {
        self.cluster.send_modify(change);
    }

    /// The watch, and the logs being followed.
    pub fn open_streams(&self) -> usize {
        self.cluster.receiver_count()
    }
}

struct Tls(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            stream.set_nodelay(true).ok();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

async fn admit(State(shared): State<Shared>, request: Request, next: Next) -> Response {
    let (is_down, wanted) = {
        let cluster = shared.borrow();
        (cluster.is_down, format!("Bearer {}", cluster.token))
    };
    if is_down {
        StatusCode::SERVICE_UNAVAILABLE.into_response()
    } else if request.headers().get("authorization").is_none_or(|sent| *sent != wanted) {
        StatusCode::UNAUTHORIZED.into_response()
    } else {
        next.run(request).await
    }
}

/// Sends what `more` gives after each change, until that is `None`.
fn stream(
    shared: &Shared,
    more: impl FnMut(&Cluster) -> Option<String> + Send + 'static,
) -> Response {
    let chunks =
        futures_util::stream::unfold((shared.subscribe(), more), |(mut changes, mut more)| async {
            let chunk = loop {
                let next = {
                    let cluster = changes.borrow_and_update();
                    if cluster.is_down {
                        Err(io::Error::other("down"))
                    } else {
                        Ok(more(&cluster)?)
                    }
                };
                if !next.as_ref().is_ok_and(String::is_empty) {
                    break next;
                }
                changes.changed().await.ok()?;
            };
            Some((chunk, (changes, more)))
        });
    Body::from_stream(chunks).into_response()
}

async fn pods(State(shared): State<Shared>, Query(query): Parameters) -> Response {
    if shared.borrow().serves_only_logs {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if query["labelSelector"] != "app.kubernetes.io/component=loadgen" {
        return StatusCode::BAD_REQUEST.into_response();
    }
    if query.contains_key("watch") {
        let mut sent: usize = query["resourceVersion"].parse().unwrap();
        if sent < shared.borrow().compacted {
            let status =
                json!({"kind": "Status", "metadata": {}, "status": "Failure", "code": 410});
            return format!("{}\n", json!({"type": "ERROR", "object": status})).into_response();
        }
        return stream(&shared, move |cluster| {
            let new = &cluster.events[std::mem::replace(&mut sent, cluster.events.len())..];
            Some(new.iter().map(|event| format!("{event}\n")).collect())
        });
    }
    let cluster = shared.borrow();
    // Every page has the version of the first.
    let (skipped, version) = query
        .get("continue")
        .map_or((0, cluster.events.len()), |token| serde_json::from_str(token).unwrap());
    let limit: usize = query["limit"].parse().unwrap();
    let page = cluster.pods.iter().skip(skipped).take(limit);
    let items: Vec<_> = page.map(|(name, pod)| pod.to_json(name, version)).collect();
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if skipped + limit < cluster.pods.len() {
        metadata["continue"] = json!([skipped + limit, version]).to_string().into();
    }
    json!({"metadata": metadata, "items": items}).to_string().into_response()
}

async fn log(
    State(shared): State<Shared>,
    Path(name): Path<String>,
    Query(query): Parameters,
) -> Response {
    let [is_previous, follows, has_times] =
        ["previous", "follow", "timestamps"].map(|key| query.contains_key(key));
    let index = match shared.borrow().pods.get(&name) {
        None => return StatusCode::NOT_FOUND.into_response(),
        Some(pod) if pod.is_pending || query["container"] != "loadgen" => None,
        Some(pod) => pod.logs.len().checked_sub(1 + usize::from(is_previous)),
    };
    let Some(index) = index else { return StatusCode::BAD_REQUEST.into_response() };
    let since = query.get("sinceTime").map_or(Timestamp::MIN, |time| time.parse().unwrap());
    let mut sent = 0;
    stream(&shared, move |cluster| {
        let pod = cluster.pods.get(&name)?;
        let new = &pod.logs[index][std::mem::replace(&mut sent, pod.logs[index].len())..];
        let show = |(time, line): &(Timestamp, String)| {
            if has_times { format!("{time:.9} {line}") } else { line.clone() }
        };
        let text: String = new.iter().filter(|(time, _)| *time >= since).map(show).collect();
        let stays_open = follows && !pod.has_ended && index + 1 == pod.logs.len();
        (stays_open || !text.is_empty()).then_some(text)
    })
}
