//! The `[lake]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use serde::Deserialize;
use sinkd_net::https::is_loopback;
use sinkd_util::MIB;
use url::Url;

use super::snowflake::{check_path, is_bare_host, with_scheme};
use super::{ConfigError, document, require, values};

/// A file goes up in one request, and S3 takes up to 5 GB in one.
const MAX_FILE_BYTES: usize = 4096 * MIB;

const BAD_URL: &str = "destination = \"lake\" needs lake.url, as \"s3://bucket/folder\" or \
    \"file:///absolute/folder\", with no login, port or query. For a store other than AWS's, \
    set lake.endpoint too";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Section {
    url: Option<String>,
    #[serde(deserialize_with = "values::size")]
    file_size: Option<usize>,
    #[serde(deserialize_with = "values::duration")]
    file_time: Option<Duration>,
    region: Option<String>,
    endpoint: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<SecretString>,
    ca_file: Option<String>,
    #[serde(deserialize_with = "values::flag")]
    allow_plaintext: bool,
    #[serde(deserialize_with = "values::flag")]
    checksum: Option<bool>,
    #[serde(deserialize_with = "values::duration")]
    request_timeout: Option<Duration>,
}

#[derive(Clone)]
pub struct Lake {
    /// Ends in a slash.
    pub url: String,
    pub place: Place,
    /// A file's size is measured after compression.
    pub file_size: usize,
    pub file_time: Duration,
}

#[derive(Clone)]
pub enum Place {
    Folder(PathBuf),
    S3(Box<Bucket>),
}

#[derive(Clone)]
pub struct Bucket {
    pub name: String,
    /// The key prefix within the bucket, with no slash at either end.
    pub prefix: String,
    pub region: Option<String>,
    /// The endpoint of an S3-compatible store other than AWS.
    pub endpoint: Option<Url>,
    /// An access key id and secret, used instead of AWS's credential chain.
    pub keys: Option<(String, SecretString)>,
    pub ca_file: Option<PathBuf>,
    /// Whether each upload carries a checksum, as Object Lock requires.
    pub checksum: bool,
    pub request_timeout: Duration,
}

impl Lake {
    pub(super) fn new(section: Section, folder: &Path) -> Result<Self, ConfigError> {
        let file_size = section.file_size.unwrap_or(128 * MIB);
        let file_time = section.file_time.unwrap_or(Duration::from_secs(300));
        require!(file_size <= MAX_FILE_BYTES, "lake.file_size can be at most \"4GiB\"");
        let url = section.url.as_deref().and_then(|written| Url::parse(written.trim()).ok());
        let url = url.filter(|url| {
            (url.username(), url.password(), url.port()) == ("", None, None)
                && (url.query(), url.fragment()) == (None, None)
        });
        let url = url.ok_or(BAD_URL)?;
        let place = match url.scheme() {
            "file" if section.endpoint.is_some() => {
                return Err("lake.endpoint is for an s3:// lake.url; remove one".into());
            }
            "file" => Place::Folder(url.to_file_path().map_err(|()| BAD_URL)?),
            "s3" => Place::S3(Bucket::new(&url, section, folder)?.into()),
            _ => return Err(BAD_URL.into()),
        };
        let url = match &place {
            Place::Folder(path) => format!("file://{}", path.display()),
            Place::S3(bucket) => format!("s3://{}/{}", bucket.name, bucket.prefix),
        };
        let url = format!("{}/", url.strip_suffix('/').unwrap_or(&url));
        Ok(Self { url, place, file_size, file_time })
    }
}

impl Bucket {
    fn new(url: &Url, section: Section, folder: &Path) -> Result<Self, ConfigError> {
        let is_name = |text: &&str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let name = url.host_str().filter(is_name).ok_or(BAD_URL)?;
        let path = percent_decode_str(url.path()).decode_utf8().map_err(|_| BAD_URL)?;
        let folders: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let region = section.region.map(|region| region.trim().to_lowercase());
        require!(
            region.as_deref().is_none_or(|region| is_name(&region)),
            "lake.region must be a region's name, such as \"eu-west-1\""
        );
        let endpoint = section.endpoint.map(|written| {
            with_scheme(&written).filter(is_bare_host).ok_or(
                "lake.endpoint must be a host with no path or login, such as \
                 \"https://minio.example.com:9000\"",
            )
        });
        let endpoint = endpoint.transpose()?;
        require!(
            section.allow_plaintext
                || endpoint.as_ref().is_none_or(|url| url.scheme() == "https" || is_loopback(url)),
            "lake.endpoint would carry records unencrypted; use https://, or set \
             lake.allow_plaintext = true"
        );
        require!(
            section.access_key_id.is_some() == section.secret_access_key.is_some(),
            "set both of lake.access_key_id and lake.secret_access_key, or neither to use AWS's \
             credential chain"
        );
        check_path("lake.ca_file", section.ca_file.as_deref())?;
        Ok(Self {
            name: name.to_owned(),
            prefix: folders.join("/"),
            region,
            endpoint,
            keys: section.access_key_id.zip(section.secret_access_key),
            ca_file: section.ca_file.map(|path| document::locate(folder, &path)),
            checksum: section.checksum.unwrap_or(true),
            request_timeout: section.request_timeout.unwrap_or(Duration::from_secs(300)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Config, document::Environment};
    use super::*;

    fn parse(rest: &str) -> Result<Config, String> {
        let text = format!("name = 'n'\nkafka.topics = ['a', 'b']\n{rest}");
        Config::parse(&text, Path::new(""), &Environment::new(), &mut Vec::new()).map_err(|it| it.0)
    }

    fn target(lake: &str) -> Result<String, String> {
        let config = parse(&format!("defaults.destination = 'lake'\n[lake]\n{lake}"))?;
        assert!(config.snowflake.is_none());
        Ok(config.routes.resolve("a").unwrap().target.to_string())
    }

    #[test]
    fn ordinary_spellings_of_a_place_work() {
        for (written, meant) in [
            ("s3://bucket", "s3://bucket/a/"),
            (" S3://bucket//raw/zone/ ", "s3://bucket/raw/zone/a/"),
            ("s3://bucket/my lake", "s3://bucket/my lake/a/"),
            ("file:///data/my%20lake/", "file:///data/my lake/a/"),
        ] {
            assert_eq!(target(&format!("url = '{written}'")).as_deref(), Ok(meant));
        }
    }

    #[test]
    fn mistakes_are_named_and_no_login_is_repeated() {
        for (lake, named) in [
            ("", "needs lake.url"),
            ("url = 'gs://bucket'", "needs lake.url"),
            ("url = 'file://relative/folder'", "needs lake.url"),
            ("url = 's3://key:hunter2@bucket'", "needs lake.url"),
            ("url = 's3://b'\nfile_size = '5GiB'", "at most"),
            ("url = 's3://b'\nendpoint = 'http://minio:9000'", "lake.allow_plaintext"),
            ("url = 's3://b'\nendpoint = 'https://u:hunter2@minio'", "no path or login"),
            ("url = 's3://b'\nregion = 'x/y'", "lake.region"),
            ("url = 's3://b'\nsecret_access_key = 'hunter2'", "set both"),
        ] {
            let problem = target(lake).unwrap_err();
            assert!(problem.contains(named) && !problem.contains("hunter2"), "{problem}");
        }
    }

    #[test]
    fn only_streaming_routes_need_snowflake_or_a_table() {
        let lake = "lake.url = 's3://b'\n[[route]]\ndestination = 'lake'\n";
        let problem = |rest: &str| parse(&format!("{lake}{rest}")).err().unwrap_or_default();
        assert_eq!(problem("topics = ['a', 'b']"), "");
        assert!(problem("topics = ['a']").starts_with("topic b: destination = \"elastic\" needs"));
        assert!(problem("topics = ['a', 'b']\ntable = 'T'").contains("remove `table`"));
    }
}
