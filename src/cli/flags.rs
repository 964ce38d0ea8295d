//! The command line. Each flag has an `AGENT_STEPS_*` variable.

use std::{ffi::OsString, path::PathBuf};

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, parser::ValueSource};
use trace::{FilterError, TurnFilter, keys::Role};

use crate::{config::Model, store::Location};

pub const DEFAULT_PORT: u16 = 4318;

#[derive(Parser)]
#[command(
    version,
    about = "See what an AI agent does while it does it, and step in. With no command, serves the dashboard."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub serve: Serve,
}

impl Cli {
    /// The server's flags may stand on either side of `serve`, and end up in `self.serve`.
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let (Some(Command::Serve(later)), Some(after)) = (&cli.command, matches.subcommand_matches("serve")) {
            // Both sides read the variables, which must not beat a flag on the other side.
            let is_typed = |side: &ArgMatches, flag| side.value_source(flag) == Some(ValueSource::CommandLine);
            if is_typed(after, "allow_host") {
                cli.serve.allow_host.retain(|_| is_typed(&matches, "allow_host"));
                cli.serve.allow_host.extend_from_slice(&later.allow_host);
            }
            if is_typed(after, "keep_days") {
                cli.serve.keep_days = later.keep_days;
            }
            if is_typed(after, "keep_megabytes") {
                cli.serve.keep_megabytes = later.keep_megabytes;
            }
        }
        cli.common.prefer_typed(&matches);
        cli
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the dashboard, the API and OTLP on one port
    Serve(Serve),
    /// Run a program, and watch and step in on its model calls
    Run(Run),
    /// Write a working agent-steps.toml with an example tool
    Init,
    /// Talk to an agent and watch its steps
    Chat(Chat),
    /// List turns, newest first
    Traces {
        #[command(flatten)]
        filters: Filters,
        /// Print the API's JSON
        #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
        json: bool,
    },
    /// Show one turn as a tree
    Show {
        turn: String,
        /// Print the API's JSON
        #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
        json: bool,
        /// Show every span, framework plumbing too
        #[arg(long, env = "AGENT_STEPS_RAW", value_parser = switch)]
        raw: bool,
    },
    /// Import OTLP, Agno, AG-UI, aiXplain, Botpress or exported files; `-` is standard input
    Import {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// File the turns under this project
        #[arg(long, env = "AGENT_STEPS_PROJECT")]
        project: Option<String>,
        /// Print one line of JSON for each file
        #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
        json: bool,
    },
    /// Export turns
    Export {
        #[command(flatten)]
        filters: Filters,
        #[arg(long, env = "AGENT_STEPS_FORMAT", default_value = "jsonl", value_parser = ["jsonl", "csv", "otlp", "html", "markdown"], ignore_case = true)]
        format: String,
        /// Write to this file instead of standard output
        #[arg(long, short, env = "AGENT_STEPS_OUTPUT")]
        output: Option<PathBuf>,
    },
    /// Copy the SQLite store, even while it is in use, into a new data directory
    Backup { directory: PathBuf },
    /// Create, list and revoke the keys of a shared server
    #[command(subcommand)]
    Keys(Keys),
    /// Run saved turn tests; exits 1 if one fails
    Test(Test),
    /// Save turns, or a CSV of questions, as a folder of tests
    SaveTests(SaveTests),
    /// Let a coding assistant search, count and read turns, over MCP on stdio
    Mcp {
        /// Also let it score turns
        #[arg(long, env = "AGENT_STEPS_ALLOW_SCORES", value_parser = switch)]
        allow_scores: bool,
    },
}

#[derive(Subcommand)]
pub enum Keys {
    /// Print a new key. From then on, the server asks every request for a key or a token
    Create {
        name: String,
        /// send, read or full
        #[arg(long, value_parser = role)]
        role: Role,
        /// Keep it to this project [default: all projects]
        #[arg(long)]
        project: Option<String>,
    },
    /// List the keys, without the keys themselves
    List {
        /// Print the API's JSON
        #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
        json: bool,
    },
    /// Revoke a key, at once and on every replica
    Revoke { name: String },
}

fn role(text: &str) -> Result<Role, &'static str> {
    Role::named(text).ok_or("the roles are send, read and full")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Address to listen on; beyond loopback it needs AGENT_STEPS_TOKEN
    #[arg(long, global = true, env = "AGENT_STEPS_HOST", default_value = "127.0.0.1")]
    pub host: String,
    /// Port to listen on, or that the server listens on [default: 4318]
    #[arg(long, global = true, env = "AGENT_STEPS_PORT")]
    pub port: Option<u16>,
    /// The server that other commands talk to [default: the one on the data directory, if it is running]
    #[arg(long, global = true, env = "AGENT_STEPS_URL")]
    pub url: Option<String>,
    /// Where the SQLite store is kept [default: the platform's data directory]
    #[arg(long, global = true, env = "AGENT_STEPS_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// Use PostgreSQL instead: postgres://…
    #[arg(long, global = true, env = "AGENT_STEPS_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
    /// The configuration [default: agent-steps.toml, if it exists]
    #[arg(long, global = true, env = "AGENT_STEPS_CONFIG")]
    pub config: Option<PathBuf>,
    /// Use this model in place of the demo model: openai:NAME, anthropic:NAME, gemini:NAME or PROVIDER:NAME
    #[arg(long, global = true, env = "AGENT_STEPS_MODEL")]
    pub model: Option<Model>,
    /// Log model and tool calls: 1 in short, 2 in full
    #[arg(long, global = true, env = "AGENT_STEPS_DEBUG", default_value = "0", num_args = 0..=1, default_missing_value = "1", value_parser = debug_level)]
    pub debug: u8,
    #[arg(long, global = true, env = "AGENT_STEPS_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

fn debug_level(text: &str) -> Result<u8, &'static str> {
    match text.to_lowercase().as_str() {
        "" | "0" | "false" => Ok(0),
        "1" | "true" => Ok(1),
        "2" => Ok(2),
        _ => Err("the levels are 0, 1 and 2"),
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "" | "0" | "false" | "f" | "no" | "n" | "off" => Ok(false),
        "1" | "true" | "t" | "yes" | "y" | "on" => Ok(true),
        _ => Err("it must be true or false"),
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(_, value)| !value.is_empty());
    pair.map(|(name, value)| (name.trim().into(), value.into())).ok_or("write it as NAME=VALUE")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("it must be a number above 0")
}

/// Tokens come from the environment alone, where `ps` does not show them.
pub fn token(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

#[derive(Debug, thiserror::Error)]
pub enum NoLocation {
    #[error("--database-url must start with postgres://; for SQLite, use --data-dir")]
    NotPostgres,
    #[error("there is no home directory; give --data-dir")]
    NoHome,
}

impl Common {
    /// Each of these flags says where the data is, so one that was typed sets the others' variables aside.
    fn prefer_typed(&mut self, matches: &ArgMatches) {
        let is_typed = |flag| matches.value_source(flag) == Some(ValueSource::CommandLine);
        let names_a_store = is_typed("data_dir") || is_typed("database_url");
        if !is_typed("url") && (names_a_store || is_typed("port")) {
            self.url = None;
        }
        if !is_typed("database_url") && is_typed("data_dir") {
            self.database_url = None;
        }
    }

    pub fn location(&self) -> Result<Location, NoLocation> {
        match self.database_url.as_deref().filter(|url| !url.is_empty()) {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Ok(Location::Postgres(url.into()))
            }
            Some(_) => Err(NoLocation::NotPostgres),
            None => {
                let platform = || Some(directories::BaseDirs::new()?.data_dir().join("agent-steps"));
                let directory = self.data_dir.clone().or_else(platform).ok_or(NoLocation::NoHome)?;
                Ok(Location::Directory(directory))
            }
        }
    }
}

#[derive(Args, Default)]
pub struct Serve {
    /// Another name that this server is reached by, as behind a proxy
    #[arg(long, env = "AGENT_STEPS_ALLOW_HOST", value_delimiter = ',', value_name = "NAME")]
    pub allow_host: Vec<String>,
    /// Delete turns older than this
    #[arg(long, env = "AGENT_STEPS_KEEP_DAYS", value_parser = positive, value_name = "DAYS")]
    pub keep_days: Option<f64>,
    /// Delete the oldest turns when the store is larger than this
    #[arg(long, env = "AGENT_STEPS_KEEP_MEGABYTES", value_parser = positive, value_name = "MB")]
    pub keep_megabytes: Option<f64>,
}

#[derive(Args)]
pub struct Run {
    /// File the turns under this project [default: the program's name]
    #[arg(long, env = "AGENT_STEPS_PROJECT")]
    pub project: Option<String>,
    /// Pause before every tool call
    #[arg(long, env = "AGENT_STEPS_STEP", value_parser = switch)]
    pub step: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Chat {
    /// Send this and exit; without it, each line of input is a message
    pub message: Option<String>,
    #[arg(long, env = "AGENT_STEPS_AGENT")]
    pub agent: Option<String>,
    /// Go on with this conversation
    #[arg(long, env = "AGENT_STEPS_CONVERSATION")]
    pub conversation: Option<String>,
    #[arg(long, env = "AGENT_STEPS_USER")]
    pub user: Option<String>,
    /// Pause before every tool call
    #[arg(long, env = "AGENT_STEPS_STEP", value_parser = switch)]
    pub step: bool,
    /// Print only the answer
    #[arg(long, env = "AGENT_STEPS_CONTENT_ONLY", value_parser = switch)]
    pub content_only: bool,
    /// Print each turn as a line of JSON once it ends or pauses
    #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
    pub json: bool,
}

#[derive(Args)]
pub struct Test {
    /// Test files, or folders of them
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// Run the tests against this agent, whichever they name
    #[arg(long, env = "AGENT_STEPS_TEST_AGENT")]
    pub agent: Option<String>,
    /// Answer model calls from the recording too. A judge still asks its model
    #[arg(long, env = "AGENT_STEPS_OFFLINE", value_parser = switch)]
    pub offline: bool,
    /// Really run the tools, except those that need approval, instead of answering from the recording
    #[arg(long, env = "AGENT_STEPS_REAL_TOOLS", value_parser = switch)]
    pub real_tools: bool,
    /// With --real-tools, also run this tool although it needs approval
    #[arg(long, env = "AGENT_STEPS_APPROVE", value_delimiter = ',', value_name = "TOOL")]
    pub approve: Vec<String>,
    /// Also write the results as JUnit XML
    #[arg(long, env = "AGENT_STEPS_JUNIT", value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Run each test this many times
    #[arg(long, env = "AGENT_STEPS_REPEAT", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=1_000), value_name = "N")]
    pub repeat: u32,
    /// Run this many at once [default: 4 with --repeat, unless tools really run; otherwise 1]
    #[arg(long, env = "AGENT_STEPS_JOBS", value_parser = clap::value_parser!(u32).range(1..=64), value_name = "N")]
    pub jobs: Option<u32>,
    /// Store the run and its turns under this label
    #[arg(long, env = "AGENT_STEPS_LABEL")]
    pub label: Option<String>,
    /// Compare with the stored run of this label, and exit 1 only if something got worse
    #[arg(long, env = "AGENT_STEPS_BASELINE", value_name = "LABEL")]
    pub baseline: Option<String>,
    /// The model that checks the statements under `judge`
    #[arg(long, env = "AGENT_STEPS_JUDGE_MODEL", value_name = "MODEL")]
    pub judge_model: Option<Model>,
    /// Print the run as JSON
    #[arg(long, env = "AGENT_STEPS_JSON", value_parser = switch)]
    pub json: bool,
}

#[derive(Args)]
pub struct SaveTests {
    /// The folder to write them to
    pub folder: PathBuf,
    /// Make them of this file's questions, and not of turns; --agent then names who answers
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    #[command(flatten)]
    pub filters: Filters,
}

// The variables have names of their own, or one set for `chat` would hide turns from `export`.
#[derive(Args)]
pub struct Filters {
    /// Words to search for
    words: Vec<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_TURN")]
    turn: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_PROJECT")]
    project: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_ENVIRONMENT")]
    environment: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_CONVERSATION")]
    conversation: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_USER")]
    user: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_AGENT")]
    pub agent: Option<String>,
    /// Turns that called this model
    #[arg(long, env = "AGENT_STEPS_FILTER_USED_MODEL")]
    used_model: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_TOOL")]
    tool: Option<String>,
    /// Any filter of the API, such as release=1.4, flag=loop or 'input.amount=>1000'
    #[arg(long = "where", value_name = "NAME=VALUE", value_parser = name_and_value)]
    others: Vec<(String, String)>,
    /// running, paused, ok, error, cancelled, incomplete or stale
    #[arg(long, env = "AGENT_STEPS_FILTER_STATUS")]
    status: Option<String>,
    /// Only turns with a failed step
    #[arg(long, env = "AGENT_STEPS_FILTER_FAILED", value_parser = switch)]
    failed: bool,
    /// Only turns that repeat one tool call
    #[arg(long, env = "AGENT_STEPS_FILTER_LOOPING", value_parser = switch)]
    looping: bool,
    /// An RFC 3339 time
    #[arg(long, env = "AGENT_STEPS_FILTER_FROM")]
    from: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_TO")]
    to: Option<String>,
    /// time, duration or cost
    #[arg(long, env = "AGENT_STEPS_FILTER_SORT")]
    sort: Option<String>,
    #[arg(long, env = "AGENT_STEPS_FILTER_LIMIT")]
    limit: Option<String>,
    /// The `next_cursor` of the page before
    #[arg(long, env = "AGENT_STEPS_FILTER_CURSOR")]
    cursor: Option<String>,
}

impl Filters {
    pub fn parse(self) -> Result<TurnFilter, FilterError> {
        let pairs = [
            ("q", Some(self.words.join(" "))),
            ("turn", self.turn),
            ("project", self.project),
            ("environment", self.environment),
            ("conversation", self.conversation),
            ("user", self.user),
            ("agent", self.agent),
            ("model", self.used_model),
            ("tool", self.tool),
            ("status", self.status),
            ("failed", self.failed.then(|| "true".into())),
            ("looping", self.looping.then(|| "true".into())),
            ("from", self.from),
            ("to", self.to),
            ("sort", self.sort),
            ("limit", self.limit),
            ("cursor", self.cursor),
        ];
        let given = pairs.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        TurnFilter::of_pairs(given.chain(self.others).collect())?.strict()
    }
}
