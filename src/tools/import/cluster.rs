//! From all of a Connect cluster's connectors to a worker and its folder of pipelines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sinkd_config::ConfigError;

use super::document::{Document, Section, comment};
use super::draft::Draft;
use super::file::{Contents, Found};
use super::{Keys, kubernetes};

const LISTING_LIMIT_MIB: usize = 16;

#[derive(Default)]
pub(crate) struct Cluster {
    /// Each file's path within the output folder, and its text.
    pub files: Vec<(PathBuf, String)>,
    pub remarks: Vec<String>,
    /// The Snowflake connectors that could not be imported whole.
    pub refused: usize,
}

fn find_all(path: &Path) -> Result<Vec<Found>, ConfigError> {
    let mut all = Contents::default();
    if path.is_dir() {
        let listed = path
            .read_dir()
            .and_then(|all| all.map(|it| Ok(it?.path())).collect::<Result<BTreeSet<_>, _>>());
        let paths = listed
            .map_err(|error| ConfigError(format!("cannot list {}: {error}", path.display())))?;
        let is_config = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            !name.starts_with('.')
                && [".json", ".properties", ".yaml", ".yml"].iter().any(|end| name.ends_with(end))
        };
        for path in paths.iter().filter(is_config) {
            match Contents::read(path, LISTING_LIMIT_MIB) {
                Ok(Contents { connectors, workers, .. }) => {
                    all.connectors.extend(connectors);
                    all.workers.extend(workers);
                }
                Err(error) => all.connectors.push(Found {
                    label: path.display().to_string(),
                    keys: Err(error.0),
                    worker: None,
                    is_halted: false,
                }),
            }
        }
    } else {
        all = Contents::read(path, LISTING_LIMIT_MIB)?;
    }
    let with_worker =
        |found: Found| Found { worker: kubernetes::worker_for(&found, &all.workers), ..found };
    Ok(all.connectors.into_iter().map(with_worker).collect())
}

impl Cluster {
    /// `path` is a listing of connectors, or a folder of their configs. One that can't be carried
    /// over does not stop the others.
    pub fn import(path: &Path, worker: Option<Keys>) -> Result<Self, ConfigError> {
        let (mut cluster, mut drafts, mut names) = (Self::default(), Vec::new(), BTreeSet::new());
        for Found { label, keys, worker: own_worker, is_halted } in find_all(path)? {
            let name = keys
                .as_ref()
                .ok()
                .and_then(|keys| keys.get("name"))
                .map(|it| it.text.clone())
                .unwrap_or_default();
            let label = sinkd_util::words::tidy(&label);
            if keys.as_ref().is_ok_and(|keys| !keys.is_importable()) {
                cluster.remarks.push(format!(
                    "skipped: {label}: it is not a Snowflake sink connector or an S3 sink"
                ));
                continue;
            }
            let drafted = keys
                .map_err(ConfigError)
                .and_then(|keys| super::draft(keys, worker.clone().or(own_worker)));
            let twice = || ConfigError("an earlier connector has the same name".into());
            match drafted.and_then(|it| names.insert(name.clone()).then_some(it).ok_or_else(twice))
            {
                Ok((version, draft)) => drafts.push((name, version, draft, is_halted)),
                Err(error) => {
                    cluster.refused += 1;
                    cluster.remarks.push(format!("refused: {label}: {error}"));
                }
            }
        }
        if drafts.is_empty() {
            let advice = "no connector was imported. Give the reply of GET /connectors?expand=info, or a folder of .json, .yaml and .properties files";
            cluster.remarks.push(advice.into());
            return Err(ConfigError(cluster.remarks.join("\n")));
        }
        let worker = worker_of(&mut Vec::from_iter(drafts.iter_mut().map(|it| &mut it.2)));
        cluster.files.push(("worker.toml".into(), worker));
        let mut stems = BTreeSet::new();
        for (name, version, draft, is_halted) in drafts {
            let (imported, stem) = (super::render(version, draft), unique_stem(&name, &mut stems));
            let file = format!("pipelines/{stem}.toml{}", if is_halted { ".off" } else { "" });
            // The ignored keys are many, and each file lists its own.
            let warnings = imported.remarks.iter().filter_map(|it| it.strip_prefix("warning: "));
            cluster.remarks.extend(warnings.map(|warning| format!("warning: {file}: {warning}")));
            let halted = format!(
                "warning: {file}: the connector is paused or stopped; remove .off from the file's name to run it"
            );
            cluster.remarks.extend(is_halted.then_some(halted));
            cluster.refused += usize::from(imported.refusal.is_some());
            cluster
                .remarks
                .extend(imported.refusal.map(|refusal| format!("refused: {file}: {refusal}")));
            cluster.files.push((file.into(), imported.toml));
        }
        Ok(cluster)
    }
}

/// Moves out of the drafts what belongs to the process, and what all of them have of the connection
/// to Kafka.
fn worker_of(drafts: &mut [&mut Draft]) -> String {
    let mut worker = Document::default();
    worker
        .set(Section::Top, "name", "main".into())
        .because("Copies with one name run the same pipelines.");
    worker.set(Section::Worker, "pipelines", "pipelines".into());
    for section in [Section::Kafka, Section::KafkaClient, Section::KafkaOauth, Section::MskIam] {
        let all = drafts.iter().map(|draft| draft.document.entries(section));
        let Some(all) = all.collect::<Option<Vec<_>>>() else { continue };
        let common =
            Vec::from_iter(all[0].iter().filter(|entry| all.iter().all(|it| it.contains(entry))));
        let is_login = matches!(section, Section::KafkaOauth | Section::MskIam);
        // Part of a login would not be valid by itself.
        if is_login && all.iter().any(|entries| entries.len() != common.len()) {
            continue;
        } else if is_login {
            worker.open(section);
        }
        for (key, _) in
            common.iter().filter(|(key, _)| section != Section::Kafka || key == "brokers")
        {
            for value in drafts.iter_mut().filter_map(|draft| draft.document.take(section, key)) {
                worker.set(section, key, value);
            }
        }
    }
    for draft in drafts {
        draft.document.take(Section::Http, "listen");
        if let Some(memory) = draft.document.take(Section::Buffer, "memory") {
            worker
                .set(Section::Buffer, "memory", memory)
                .because("For the whole process, which its pipelines share.");
        }
    }
    let heading = "Imported from a Kafka Connect cluster. Stop the connectors, run `sinkd check --config` on this file, \
                   then start sinkd. To take changes through Connect's API, set http.token; docs/guides/workers.md has the steps.";
    comment(heading) + "\n" + &worker.render(|_| true)
}

/// A name for a file that differs from the others on any file system.
fn unique_stem(name: &str, taken: &mut BTreeSet<String>) -> String {
    let plain = if name.is_empty() { "unnamed" } else { name }
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut stems =
        (1..).map(|number| if number == 1 { plain.clone() } else { format!("{plain}-{number}") });
    stems.find(|stem| taken.insert(stem.to_lowercase())).expect("the numbers do not end")
}
