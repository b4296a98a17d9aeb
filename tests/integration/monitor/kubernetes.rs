//! The monitor on pods' logs.

use super::api_server::ApiServer;
use super::*;

fn cluster(site: &Site) -> (ApiServer, String) {
    let server = ApiServer::start("first-secret");
    site.write("token", "first-secret\n");
    site.write("ca.pem", &server.certificate);
    let arguments = format!(
        "--no-latency --kubernetes --namespace bench --token-file token --ca-file ca.pem --api-server {}",
        server.url
    );
    (server, arguments)
}

#[test]
fn follows_455_workers_at_once_and_through_an_outage() {
    let site = Site::new();
    let (server, arguments) = cluster(&site);
    let start = |workers: Range<u32>| {
        server.change(|cluster| workers.for_each(|id| cluster.set(&format!("w{id}"), |_| {})));
    };
    let print = |window: i64| {
        server.change(|cluster| {
            for (id, half) in (0..455).flat_map(|id| [(id, 0), (id, 5)]) {
                let from = window * 10 + half;
                cluster.print(
                    &format!("w{id}"),
                    line(id, 455, from..from + 5, 1_000_000 + u64::from(id)),
                );
            }
        });
    };
    let each = 2 * (455 * 1_000_000 + 455 * 454 / 2);
    let expected =
        |windows: i64| Vec::from_iter((0..windows).map(|at| [at * 10, 455, each, 910 * (at + 1)]));

    start(0..300);
    let monitor = site.start(&arguments);
    wait_eq(301, || server.open_streams());
    start(300..455);
    wait_eq(456, || server.open_streams());
    print(0);
    wait_eq(expected(1), || site.windows());

    server.change(|cluster| cluster.is_down = true);
    wait_eq(0, || server.open_streams());
    print(1);
    server.change(|cluster| cluster.is_down = false);
    print(2);
    wait_eq(expected(3), || site.windows());
    monitor.stop();
    assert_eq!(site.windows(), expected(3));
}

#[test]
fn pods_that_start_late_or_restart_unseen_count_once_under_a_rotated_token() {
    let site = Site::new();
    let (server, arguments) = cluster(&site);
    server.change(|cluster| {
        cluster.set("a", |_| {});
        cluster.print("a", "2026-01-15T10:00:00Z WARN waiting for the pipe\n".into());
        cluster.print("a", line(0, 3, 0..5, 1));
        cluster.set("b", |pod| pod.is_pending = true);
    });
    let monitor = site.start(&arguments);
    wait_eq(vec![[0, 1, 1, 1]], || site.windows());

    server.change(|cluster| cluster.is_down = true);
    monitor.wait_for_log("cannot follow the pods");
    site.write("token", "second-secret");
    server.change(|cluster| {
        cluster.print("a", line(0, 3, 5..10, 20));
        cluster.restart("a");
        cluster.print("a", line(0, 3, 12..17, 300));
        cluster.set("c", |pod| pod.has_ended = true);
        cluster.print("c", line(2, 3, 0..10, 4000));
        cluster.compact();
        (cluster.token, cluster.is_down) = ("second-secret".into(), false);
    });
    wait_eq(vec![[0, 2, 4021, 3], [10, 1, 300, 4]], || site.windows());

    server.change(|cluster| {
        cluster.set("b", |pod| pod.is_pending = false);
        cluster.print("b", line(1, 3, 0..10, 50_000));
    });
    wait_eq(vec![[0, 3, 54_021, 4], [10, 1, 300, 5]], || site.windows());
    assert!(!monitor.stop().log.contains("secret"));
}

#[test]
fn a_restart_that_is_reported_after_the_log_has_moved_on_is_not_missed() {
    let site = Site::new();
    let (server, arguments) = cluster(&site);
    server.change(|cluster| {
        cluster.set("a", |_| {});
        cluster.print("a", line(0, 1, 0..10, 1));
    });
    let monitor = site.start(&arguments);
    wait_eq(vec![[0, 1, 1, 1]], || site.windows());
    server.change(|cluster| cluster.is_down = true);
    wait_eq(0, || server.open_streams());
    server.change(|cluster| {
        cluster.print("a", line(0, 1, 10..20, 20));
        cluster.restart("a");
        cluster.print("a", line(0, 1, 20..30, 300));
        (cluster.is_down, cluster.serves_only_logs) = (false, true);
    });
    wait_eq(vec![[0, 1, 1, 1], [20, 1, 300, 2]], || site.windows());
    server.change(|cluster| cluster.serves_only_logs = false);
    wait_eq(vec![[0, 1, 1, 1], [10, 1, 20, 2], [20, 1, 300, 3]], || {
        // A silent stream would be opened again in the end, which would hide the mistake.
        server.change(|cluster| cluster.print("a", "still here\n".into()));
        site.windows()
    });
    monitor.stop();
}

#[test]
fn its_own_restart_keeps_what_pods_that_are_gone_had_reported() {
    let site = Site::new();
    let (server, arguments) = cluster(&site);
    // In the future, so that the later lines end after the first monitor has stopped.
    let t = (Timestamp::now().as_second() - BEGAN) / 10 * 10 + 3600;
    server.change(|cluster| {
        for (id, name, rows) in [(0, "a", 1000), (1, "b", 10)] {
            cluster.set(name, |_| {});
            cluster.print(name, line(id, 2, t..t + 15, 3 * rows));
        }
    });
    let first = site.start(&arguments);
    wait_eq(vec![[t, 2, 2020, 0]], || site.windows());
    first.stop();
    assert_eq!(site.windows(), [[t, 2, 2020, 0], [t + 10, 2, 1010, 2]]);

    server.change(|cluster| {
        cluster.delete("a");
        cluster.print("b", line(1, 2, t + 15..t + 20, 1));
        cluster.print("b", line(1, 2, t + 20..t + 30, 7));
        cluster.set("a2", |_| {});
        cluster.print("a2", line(0, 2, t + 25..t + 30, 500));
    });
    let second = site.start(&arguments);
    let expected = vec![[t, 2, 2020, 0], [t + 10, 2, 1011, 3], [t + 20, 2, 507, 5]];
    wait_eq(expected.clone(), || site.windows());
    second.stop();
    assert_eq!(site.windows(), expected);
}

#[test]
fn a_wrong_token_selector_or_server_is_a_usage_error() {
    let site = Site::new();
    let (server, arguments) = cluster(&site);
    site.refuses(&format!("{arguments} --selector a=b=c"), "Check --selector");
    server.change(|cluster| cluster.token = "another".into());
    site.refuses(&arguments, "get on pods/log");
    site.refuses(&arguments.replace("bench", "a/b"), "--namespace");
    site.refuses(&arguments.replace("https", "ftp"), "give an https:// URL");
    site.refuses("--kubernetes", "give --api-server");
}
