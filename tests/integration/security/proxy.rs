//! Reaching the emulator through a proxy or a gateway.

use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::server::{Request, listen, reply};
use super::{Attempt, assert_discreet};
use crate::support::Rig;
use crate::support::emulator::Emulator;
use crate::support::kafka::Kafka;
use crate::support::sink::sinkd;

/// Leads to one emulator and nowhere else.
struct Passage {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Passage {
    /// `admit` is given the client and the emulator's address.
    fn to(emulator: &Emulator, admit: fn(&TcpStream, &str) -> bool) -> Self {
        let target = emulator.url().split_once("://").unwrap().1.to_owned();
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        let address = listen(move |client| {
            count.fetch_add(1, Relaxed);
            let admitted = admit(&client, &target).then(|| TcpStream::connect(&target));
            let Some(Ok(server)) = admitted else { return };
            let copy = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = to.set_nodelay(true);
                let _ = std::io::copy(&mut from, &mut to);
                let _ = to.shutdown(Shutdown::Both);
            };
            std::thread::scope(|scope| {
                scope.spawn(|| copy(&client, &server));
                copy(&server, &client);
            });
        });
        Self { address, connections }
    }

    /// Since the last call.
    fn was_used(&self) -> bool {
        self.connections.swap(0, Relaxed) > 0
    }
}

fn tunnel(mut client: &TcpStream, target: &str) -> bool {
    let Some(request) = Request::read(client) else { return false };
    let login = format!("Basic {}", BASE64_STANDARD.encode(r"corp\me:hunter2%41@:/"));
    if request.header("proxy-authorization") != login {
        reply(client, 407, "");
        return false;
    }
    (&*request.method, &*request.target) == ("CONNECT", target)
        && client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").is_ok()
}

#[test]
fn the_proxy_its_exceptions_and_the_ca_apply_to_check_and_the_daemon() {
    let emulator = Emulator::start(&["--tls", "--commit-delay", "100ms"]);
    let (proxy, mut rig) = (Passage::to(&emulator, tunnel), Rig::with(Kafka::any(), emulator));
    let topic = rig.named().topic(1);
    rig.set(&format!("snowflake.proxy = '{}'", proxy.address));
    rig.set("snowflake.proxy_user = 'corp\\me'\nsnowflake.proxy_password = 'hunter2%41@:/'");
    let check = |rig: &Rig| Attempt::start(sinkd(), rig, "check");

    for (end, exceptions, is_used) in
        [(1, "['*.corp.test', '::1']", true), (2, "['127.0.0.0/8']", false)]
    {
        check(rig.set(&format!("snowflake.no_proxy = {exceptions}"))).expect(0, "credential for");
        assert_eq!(proxy.was_used(), is_used);
        rig.kafka.produce(&topic, 0..1, end - 1..end);
        let sink = rig.start();
        rig.expect_exactly(&topic, 0..end);
        assert_discreet(&sink.log());
        sink.stop();
        assert_eq!(proxy.was_used(), is_used);
    }
    check(rig.set("snowflake.no_proxy = '*'")).expect(0, "credential for");
    assert!(!proxy.was_used());

    check(rig.set("snowflake.no_proxy =\nsnowflake.ca_file ="))
        .expect(1, "put that in snowflake.ca_file");
    let refusal = format!("proxy authorization required. The proxy is {}", proxy.address);
    check(rig.set("snowflake.proxy_password = 'hunter2'")).expect(1, &refusal);
}

#[test]
fn rows_go_to_the_ingest_url() {
    let mut rig = Rig::new(Kafka::any());
    let (gateway, topic) = (Passage::to(&rig.emulator, |_, _| true), rig.named().topic(1));
    rig.kafka.produce(&topic, 0..1, 0..3);
    let _sink = rig.set(&format!("snowflake.ingest_url = 'http://{}'", gateway.address)).start();
    rig.expect_exactly(&topic, 0..3);
    assert!(gateway.was_used());
}
