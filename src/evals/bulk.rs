//! Many tests at once: of the turns that a filter finds, or of a list of questions.

use formats::questions::Question;
use trace::{TurnFilter, hash};

use super::{
    file::{Expect, SavedTest},
    save::save,
};
use crate::{agent::Host, refusal::Refusal};

const MOST_TESTS: u32 = 1_000;
const WORDS_IN_NAME: usize = 6;
const LONGEST_NAME: usize = 48;

pub struct TestFile {
    /// Safe as the name of a file.
    pub name: String,
    pub text: String,
}

fn slug(text: &str) -> String {
    let lowered = text.to_lowercase();
    let words: Vec<&str> =
        lowered.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(WORDS_IN_NAME).collect();
    words.join("-").chars().take(LONGEST_NAME).collect()
}

/// The same each time, so that a run can be compared with one of the same tests saved earlier.
pub fn file_name(title: &str, id: &str) -> String {
    format!("{}-{}.toml", slug(title), hash::short([id])).trim_start_matches('-').into()
}

/// Also returns why each turn that cannot be a test was left out.
pub async fn save_all(host: &Host, filter: &TurnFilter) -> Result<(Vec<TestFile>, Vec<String>), Refusal> {
    let page =
        host.live.turns(&TurnFilter { limit: Some(filter.limit.unwrap_or(MOST_TESTS)), ..filter.clone() }).await?;
    if page.next_cursor.is_some() && filter.limit.is_none_or(|limit| limit > MOST_TESTS) {
        return Err(Refusal::TooLarge("more than 1,000 turns match; narrow the filter, or give a `limit`".into()));
    }
    let mut files = Vec::new();
    let mut left_out = Vec::new();
    for turn in page.turns {
        match save(host, &turn.id).await {
            Ok(saved) => files.push(TestFile { name: file_name(turn.title(), &turn.id), text: saved.toml }),
            Err(Refusal::Live(error)) => return Err(error.into()),
            Err(cause) => left_out.push(format!("{}: {cause}", turn.id)),
        }
    }
    if files.is_empty() {
        return Err(left_out.first().map_or(Refusal::not_found("no turn matches"), |first| {
            Refusal::Conflict(format!("none of these turns can be a test. {first}"))
        }));
    }
    Ok((files, left_out))
}

pub fn of_questions(questions: Vec<Question>, default_agent: Option<&str>) -> Result<Vec<TestFile>, Refusal> {
    let mut files: Vec<TestFile> = Vec::new();
    for Question { message, name, agent, user_id, answer_contains, answer_lacks, judge } in questions {
        let given = name.map(|name| slug(&name)).filter(|name| !name.is_empty());
        let name = given.map_or_else(|| file_name(&message, &message), |name| format!("{name}.toml"));
        let numbered = (2..).map(|number| name.replace(".toml", &format!("-{number}.toml")));
        let free = [name.clone()].into_iter().chain(numbered).find(|name| files.iter().all(|file| file.name != *name));
        let test = SavedTest {
            agent: agent.or(default_agent.map(Into::into)),
            message,
            user_id,
            expect: Expect { answer_contains, answer_lacks, judge, ..Expect::default() },
            ..SavedTest::default()
        };
        let toml = toml::to_string_pretty(&test).map_err(Refusal::invalid)?;
        let header = "# Run with: agent-steps test FILE\n# No tool result is recorded here, so an agent with tools needs --real-tools.";
        files.push(TestFile { name: free.unwrap_or(name), text: format!("{header}\n\n{toml}") });
    }
    Ok(files)
}
