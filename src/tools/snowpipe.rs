//! The SQL that loads a lake's files with Snowpipe, with a column for each field of real records.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use sinkd_config::lake::{Cloud, FileFormat, Lake, Place};
use sinkd_config::{
    CONTENT_COLUMN, Config, ConfigError, Layout, METADATA_COLUMN, Name, Object, Route,
};
use sinkd_destinations::{NewColumn, new_columns, profile};
use sinkd_rows::parquet::{Kind, Schema};
use sinkd_rows::table::Table;
use sinkd_rows::{DryRun, Encoders, Notes, Verdict};

use super::offsets::{PipelineView, Selection};
use super::records::{self, Copied};

const RECORDS_A_TOPIC: usize = 5000;

/// `schema` is the database and the schema of the objects, if the settings have them.
pub(crate) fn script(
    config: Arc<Config>,
    schema: Option<(Name, Name)>,
    sample: Option<&Path>,
) -> anyhow::Result<String> {
    let lake = config.lake.as_ref().ok_or(ConfigError(
        "no topic has destination = \"lake\", so there is nothing to load".into(),
    ))?;
    let prefix = schema
        .map(|(database, schema)| format!("{}.{}.", database.quoted(), schema.quoted()))
        .unwrap_or_default();
    let mut script = Script {
        sql: String::new(),
        prefix,
        name: identifier(&config.name),
        lake,
        tables: HashSet::new(),
    };
    script.stage();
    let (encoders, is_filed) =
        (Encoders::new(&config)?, |route: &Route| profile(route.destination).writes_files);
    if let Some(path) = sample {
        let topic = super::preview::choose_topic(&config, None).map_err(|_| {
            ConfigError(
                "--sample stands for one topic, so kafka.topics has to list only one".into(),
            )
        })?;
        script.topic(
            &encoders,
            &topic,
            &config.routes.resolve(&topic)?.into(),
            &records::from_file(path, RECORDS_A_TOPIC)?,
        )?;
        return Ok(script.sql);
    }
    let pipeline = PipelineView::open(config.clone(), &Selection::default())?;
    for topic in pipeline
        .standings_without_channels()?
        .chunk_by(|a, b| a.name.topic == b.name.topic)
        .filter(|it| is_filed(&it[0].route))
    {
        script.topic(
            &encoders,
            &topic[0].name.topic,
            &topic[0].route,
            &records::from_topic(&pipeline, topic, None, RECORDS_A_TOPIC)?,
        )?;
    }
    Ok(script.sql)
}

fn identifier(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase()
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

struct Script<'a> {
    sql: String,
    prefix: String,
    /// The pipeline's, as an identifier.
    name: String,
    lake: &'a Lake,
    tables: HashSet<String>,
}

impl Script<'_> {
    fn say(&mut self, comment: &str, statement: std::fmt::Arguments) {
        let comment = String::from_iter(comment.lines().map(|line| format!("-- {line}\n")));
        let _ = write!(self.sql, "{comment}{statement};\n\n");
    }

    fn stage_name(&self) -> String {
        format!("{}SINKD_{}", self.prefix, self.name)
    }

    fn format_name(&self) -> String {
        format!("{}SINKD_{}", self.prefix, self.lake.format.to_string().to_uppercase())
    }

    fn cloud(&self) -> Option<&Cloud> {
        if let Place::Bucket(bucket) = &self.lake.place { Some(&bucket.cloud) } else { None }
    }

    /// S3 sends its events to a queue of Snowflake's own.
    fn has_own_queue(&self) -> bool {
        matches!(self.cloud(), Some(Cloud::Gcs { .. } | Cloud::Azure { .. }))
    }

    fn stage(&mut self) {
        let (name, path) =
            (format!("SINKD_{}", self.name), self.lake.url.split_once("://").unwrap_or_default().1);
        let (s3, tenant) = (
            "'S3'\nSTORAGE_AWS_ROLE_ARN = '<the role that Snowflake is to assume>'",
            "AZURE_TENANT_ID = '<your tenant>'",
        );
        let (url, provider, queue) = match self.cloud() {
            None => ("s3://<the bucket to which you copy the folder>/".into(), s3.into(), None),
            Some(Cloud::S3 { .. }) => (format!("s3://{path}"), s3.into(), None),
            Some(Cloud::Gcs { .. }) => (
                format!("gcs://{path}"),
                "'GCS'".into(),
                Some("GCP_PUBSUB\nGCP_PUBSUB_SUBSCRIPTION_NAME = '<a pull subscription to the OBJECT_FINALIZE events of the bucket>'".into()),
            ),
            Some(Cloud::Azure { account, .. }) => (
                format!("azure://{account}.blob.core.windows.net/{path}"),
                format!("'AZURE'\n{tenant}"),
                Some(format!("AZURE_STORAGE_QUEUE\nAZURE_STORAGE_QUEUE_PRIMARY_URI = '<the queue to which Event Grid sends BlobCreated events>'\n{tenant}")),
            ),
        };
        let encryption = match self.cloud() {
            Some(Cloud::S3 { kms_key_id: Some(key), .. }) => {
                format!("\nENCRYPTION = (TYPE = 'AWS_SSE_KMS' KMS_KEY_ID = {})", literal(key))
            }
            _ => String::new(),
        };
        let (url, format, stage) = (literal(&url), self.format_name(), self.stage_name());
        let place = if self.prefix.is_empty() {
            "\nThe other objects go in the session's current schema."
        } else {
            ""
        };
        let elsewhere = match &self.lake.place {
            Place::Bucket(bucket) if bucket.endpoint.is_some() => {
                "\nThese statements are for the cloud's own store, and lake.endpoint is set. A store that is only compatible with S3\n\
                 needs a stage with an s3compat:// URL, and loads by COPY INTO or by Snowpipe's REST API."
            }
            _ => "",
        };
        self.say(
            &format!("Fill in what stands between < and >. Creating an integration takes ACCOUNTADMIN or CREATE INTEGRATION.{place}{elsewhere}"),
            format_args!("CREATE STORAGE INTEGRATION IF NOT EXISTS {name}\nTYPE = EXTERNAL_STAGE\nSTORAGE_PROVIDER = {provider}\nENABLED = TRUE\nSTORAGE_ALLOWED_LOCATIONS = ({url})"),
        );
        self.say(
            "Let the identity that this shows read the lake.",
            format_args!("DESCRIBE INTEGRATION {name}"),
        );
        if let Some(queue) = queue {
            self.say("", format_args!("CREATE NOTIFICATION INTEGRATION IF NOT EXISTS {name}_EVENTS\nENABLED = TRUE\nTYPE = QUEUE\nNOTIFICATION_PROVIDER = {queue}"));
            self.say(
                "Let the identity that this shows read the events.",
                format_args!("DESCRIBE INTEGRATION {name}_EVENTS"),
            );
        }
        let options = match self.lake.format {
            FileFormat::Ndjson => "JSON\nCOMPRESSION = ZSTD\nBINARY_FORMAT = BASE64",
            FileFormat::Parquet => "PARQUET\nUSE_VECTORIZED_SCANNER = TRUE",
        };
        self.say(
            "The defaults would misread bytes, and take the string \\N for NULL.",
            format_args!(
                "CREATE FILE FORMAT IF NOT EXISTS {format}\nTYPE = {options}\nNULL_IF = ()"
            ),
        );
        self.say("", format_args!("CREATE STAGE IF NOT EXISTS {stage}\nURL = {url}\nSTORAGE_INTEGRATION = {name}{encryption}"));
    }

    fn topic(
        &mut self,
        encoders: &Encoders,
        topic: &str,
        route: &Arc<Route>,
        records: &[Copied],
    ) -> anyhow::Result<()> {
        let (mut own, (columns, rows)) =
            (identifier(topic), columns(encoders, topic, route, records)?);
        // Topics such as `a.b` and `a-b` must not share a pipe, of which only the first would be created.
        while !self.tables.insert(own.clone()) {
            own.push('_');
        }
        // A pipe loads one format, so a change of format needs another.
        let (pipe, ending) = match route.file_format {
            FileFormat::Ndjson => ("LAKE_PIPE", "zst"),
            FileFormat::Parquet => ("PARQUET_PIPE", "parquet"),
        };
        let (table, pipe) = (
            format!("{}{}", self.prefix, quoted(&own)),
            format!("{}{}", self.prefix, quoted(&format!("{own}_{pipe}"))),
        );
        let columns =
            Vec::from_iter(columns.iter().map(|(name, kind)| format!("  {} {kind}", quoted(name))))
                .join(",\n");
        self.say(
            &format!("The columns come from {rows} rows of {topic}. Snowpipe infers the type of any later one, and may round it.\nIf the topic is streamed to this table too, choose another, or it gets each row twice."),
            format_args!("CREATE TABLE IF NOT EXISTS {table} (\n{columns}\n)\nENABLE_SCHEMA_EVOLUTION = TRUE"),
        );
        let (files, format) =
            (format!("@{}/{topic}/", self.stage_name()), literal(&self.format_name()));
        let copy = match (route.layout, route.file_format) {
            // JSON in a Parquet column would otherwise land as a string.
            (Layout::Variant, FileFormat::Parquet) => format!(
                "{table} ({CONTENT_COLUMN}, {METADATA_COLUMN})\nFROM (SELECT PARSE_JSON($1:{CONTENT_COLUMN}::VARCHAR), $1:{METADATA_COLUMN} FROM {files})\nFILE_FORMAT = (FORMAT_NAME = {format})"
            ),
            _ => format!(
                "{table}\nFROM {files}\nFILE_FORMAT = (FORMAT_NAME = {format})\nMATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"
            ),
        };
        let events = if self.has_own_queue() {
            format!("\nINTEGRATION = 'SINKD_{}_EVENTS'", self.name)
        } else {
            String::new()
        };
        self.say(
            "Never replace it, as it would forget which files it has loaded. A file with a bad row is skipped whole,\nso that it can be loaded later without repeating any row.",
            format_args!("CREATE PIPE IF NOT EXISTS {pipe}\nAUTO_INGEST = TRUE{events}\nAS COPY INTO {copy}\nPATTERN = '.*[.]{ending}'\nON_ERROR = SKIP_FILE"),
        );
        if !self.has_own_queue() {
            self.say(
                "Send all of the bucket's \"object created\" events to this notification_channel.",
                format_args!("DESCRIBE PIPE {pipe}"),
            );
        }
        self.say(
            "This loads the files that were written before, up to seven days back.",
            format_args!("ALTER PIPE {pipe} REFRESH"),
        );
        Ok(())
    }
}

/// The names and types that streaming would choose, and the number of rows that they come from.
fn columns(
    encoders: &Encoders,
    topic: &str,
    route: &Arc<Route>,
    records: &[Copied],
) -> anyhow::Result<(Vec<(String, String)>, usize)> {
    let (mut dry_run, mut rows, mut row, mut count) =
        (DryRun::new(encoders, route, topic, 0), Vec::new(), Vec::new(), 0);
    for record in records {
        if let Verdict::Row(_) = dry_run.encode(&record.original.at(record.offset), &mut row)? {
            rows.append(&mut row);
            count += 1;
        }
    }
    let notes: Notes = dry_run.take_notes();
    let variant = |name: &str| (name.to_owned(), "VARIANT".to_owned());
    if route.layout == Layout::Variant {
        return Ok((vec![variant(CONTENT_COLUMN), variant(METADATA_COLUMN)], count));
    }
    let name = Name::parse("T").map_err(ConfigError)?;
    let table = Table::new(
        Object { database: name.clone(), schema: name.clone(), name },
        true,
        false,
        Vec::new(),
    );
    let typed = Route { typed_columns: true, ..Route::clone(route) };
    let new = new_columns(&typed, &table.into(), &notes, &rows)
        .into_iter()
        .filter(|it| it.name != METADATA_COLUMN);
    let mut columns =
        Vec::from_iter(new.filter_map(|NewColumn { name, kind }| Some((name, kind?))));
    columns.push(variant(METADATA_COLUMN));
    if route.file_format == FileFormat::Parquet {
        let schema = Schema::new(route);
        schema.declare(&notes.schemas);
        schema.infer(&rows);
        // These hold JSON as text, which PARSE_JSON reads.
        for (name, _) in schema
            .columns()
            .into_iter()
            .filter(|(_, kind)| matches!(kind, Kind::Json | Kind::Unknown))
        {
            columns.retain(|(known, _)| *known != name.to_uppercase());
            columns.push((name.to_uppercase(), "VARCHAR".into()));
        }
    }
    Ok((columns, count))
}
