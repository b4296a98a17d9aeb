//! `sinkd setup`

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::Context;
use sinkd_config::{ConfigError, Login, Name, Snowflake, SnowflakeNames, SnowflakeOnly};
use sinkd_lab::setup::{Address, Holder, Names, Network, Plan, Target};
use sinkd_util::files::read_text;

use crate::tools::offsets::say;
use crate::tools::snowpipe;

/// Not an option, as other users can read a command line.
const PASSPHRASE_VARIABLE: &str = "SINKD_ADMIN_KEY_PASSPHRASE";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The sink's settings. For the benchmark, only [snowflake] is read
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    /// Print the SQL and run nothing. With a [lake] and no --targets, it is the SQL that loads the lake's files
    #[arg(long)]
    print: bool,

    /// For a lake: which of a worker's pipelines
    #[arg(long, value_name = "NAME", requires = "print")]
    pipeline: Option<String>,

    /// For a lake: take the columns from this file's values, one on each line, and not from Kafka
    #[arg(long, value_name = "FILE", requires = "print")]
    sample: Option<PathBuf>,

    /// The tables to create, each with its pipe, separated by commas [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    targets: Vec<Target>,

    /// Also create the stream, the task and the views that keep each sale once, and start the task
    #[arg(long)]
    downstream: bool,

    /// Delete every row of the targets. The metrics stay
    #[arg(long)]
    truncate: bool,

    /// Add this to the network rule, creating rule and policy if need be. Attaches nothing. Repeatable
    #[arg(long, value_name = "ADDRESS_OR_CIDR", value_delimiter = ',', value_parser = Address::parse_strictly)]
    allow_ip: Vec<Address>,

    /// Remove from the rule every address that no --allow-ip gives
    #[arg(long, requires = "allow_ip")]
    replace_ips: bool,

    /// Enforce the network policy, for snowflake.user or for the whole account
    #[arg(long, value_name = "TO", ignore_case = true)]
    attach_policy: Option<Holder>,

    /// Agree that --attach-policy account replaces the account's policy, for every user
    #[arg(long)]
    replace_account_policy: bool,

    /// The name in SQL of snowflake.user, if it differs from the login name
    #[arg(long, value_name = "NAME", value_parser = Name::parse)]
    user_name: Option<Name>,

    /// The role to run as, which will own the objects
    #[arg(long, value_name = "ROLE", default_value = "ACCOUNTADMIN", value_parser = Name::parse)]
    admin_role: Name,

    /// The login name to run as [default: snowflake.user]
    #[arg(long, value_name = "USER", requires = "admin_key_file")]
    admin_user: Option<String>,

    /// That user's private key. Put any passphrase in SINKD_ADMIN_KEY_PASSPHRASE
    #[arg(long, value_name = "FILE", requires = "admin_user")]
    admin_key_file: Option<PathBuf>,
}

impl Args {
    fn is_for_benchmark(&self) -> bool {
        let has_network = !self.allow_ip.is_empty() || self.attach_policy.is_some();
        !self.targets.is_empty() || self.downstream || self.truncate || has_network
    }

    fn network(&self) -> Result<Network, ConfigError> {
        match (self.attach_policy == Some(Holder::Account), self.replace_account_policy) {
            (true, false) => Err(ConfigError(
                "--attach-policy account replaces the account's network policy, and shuts out every \
                 user at another address. Add --replace-account-policy if you mean that, or use \
                 --attach-policy user"
                    .into(),
            )),
            (false, true) => Err(ConfigError(
                "--replace-account-policy only goes with --attach-policy account".into(),
            )),
            _ => Ok(Network {
                addresses: self.allow_ip.clone(),
                replaces: self.replace_ips,
                attach_to: self.attach_policy,
            }),
        }
    }

    fn plan(&self) -> Result<Plan, ConfigError> {
        let network = self.network()?;
        let SnowflakeNames { database, schema, user, role, warehouse } =
            SnowflakeNames::of(&sinkd_config::Written::read(&self.config)?)?;
        let role = role.map_or_else(default_role, Ok)?;
        let user = self.user_name.clone().map_or_else(|| name_of_login(&user), Ok)?;
        let targets =
            if self.targets.is_empty() { Target::ALL.into() } else { self.targets.clone() };
        let names = Names { database, schema, role, user, warehouse };
        let Self { downstream, truncate, .. } = *self;
        let plan = Plan { names, targets, downstream, truncate, network };
        plan.check().map(|()| plan)
    }

    fn admin(&self) -> Result<Snowflake, ConfigError> {
        let mut admin = SnowflakeOnly::of(&sinkd_config::Written::read(&self.config)?)?.snowflake;
        // The settings' role and warehouse may not exist yet.
        (admin.role, admin.warehouse) = (Some(self.admin_role.clone()), None);
        if let Some((user, path)) = self.admin_user.as_ref().zip(self.admin_key_file.clone()) {
            // Errors quote the path.
            if path.as_os_str().len() > 1000 || path.to_string_lossy().contains("-----") {
                return Err(ConfigError("--admin-key-file takes a path, not the key".into()));
            }
            read_text(&path).map_err(|why| ConfigError(format!("--admin-key-file: {why}")))?;
            let passphrase = std::env::var(PASSPHRASE_VARIABLE).ok().map(Into::into);
            admin.user = user.trim().trim_matches('"').to_uppercase();
            admin.login = Login::KeyFile { path, passphrase };
        }
        Ok(admin)
    }
}

fn default_role() -> Result<Name, ConfigError> {
    tracing::warn!("snowflake.role is not set, so the grants go to INGEST; set it to that");
    Name::parse("INGEST").map_err(ConfigError)
}

/// A login name ignores case, and may be an e-mail address.
fn name_of_login(login: &str) -> Result<Name, ConfigError> {
    Name::parse(&format!("\"{}\"", login.replace('"', "\"\"")))
        .map_err(|problem| ConfigError(format!("snowflake.user: {problem}")))
}

fn print_for_lake(Args { config, pipeline, sample, .. }: Args) -> anyhow::Result<()> {
    let written = super::Source { config, pipeline }.written()?;
    let name = |key| {
        written
            .get(key)
            .map(|text| Name::parse(&text).map_err(|why| ConfigError(format!("{key}: {why}"))))
            .transpose()
    };
    let schema = SnowflakeNames::of(&written).map(|it| Some((it.database, it.schema)));
    let (schema, config) = (
        schema.or_else(|_| {
            Ok::<_, ConfigError>(name("snowflake.database")?.zip(name("snowflake.schema")?))
        })?,
        written.config()?,
    );
    super::block_on(1, async {
        snowpipe::script(config.into(), schema, sample.as_deref()).map(|sql| say(sql.trim_end()))
    })
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let has_lake =
        || sinkd_config::Written::read(&args.config).is_ok_and(|it| it.get("lake.url").is_some());
    if !args.is_for_benchmark() && (args.pipeline.is_some() || args.sample.is_some() || has_lake())
    {
        if !args.print {
            let advice = "a lake's SQL has blanks to fill in, so add --print and run it yourself. For the \
                benchmark's tables, give --targets";
            return Err(ConfigError(advice.into()).into());
        }
        return print_for_lake(args);
    }
    let plan = args.plan()?;
    if args.print {
        return match plan.print(&mut std::io::stdout().lock()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write the SQL"),
        };
    }
    // A reader that has gone away must not leave the work half done.
    let report = |line: &str| drop(writeln!(std::io::stdout(), "ok  {line}"));
    super::block_on(1, plan.run(&args.admin()?, &report))
}
