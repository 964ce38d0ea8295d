//! What the server does by itself: `[triggers]`, `[judges]` and `[alerts]`.

use croner::Cron;
use toml::Spanned;

use super::values::{Checked, Variables, positive};
use crate::config::{
    checked::{Alerts, Config, Judge, Trigger},
    file::{self, Name, Strings},
    model::Model,
    problem::Fault,
};

const DEFAULT_SAMPLE: f64 = 0.1;
const DEFAULT_JUDGE_BUDGET_USD: f64 = 1.0;
/// A path as short as `/hook` is no secret, and masking it would garble other texts.
const SHORTEST_SECRET_PATH: usize = 16;

pub fn trigger(name: &Name, table: &file::Trigger) -> Checked<Trigger> {
    if table.event.is_none() && table.schedule.is_none() {
        return Err(Fault::at(name, format!("the trigger `{name}` needs an `event`, a `schedule`, or both")));
    }
    Ok(Trigger {
        name: name.to_string(),
        event: table.event.clone().unwrap_or_else(|| name.to_string()),
        agent: table.agent.to_string(),
        prompt: table.prompt.clone(),
        example: table.example.clone(),
        schedule: table.schedule.as_ref().map(schedule).transpose()?,
    })
}

fn schedule(written: &Spanned<String>) -> Checked<(String, Cron)> {
    let text = written.get_ref().trim();
    let bad =
        |error| Fault::at(written, format!("`schedule` is not a cron expression such as \"0 9 * * MON-FRI\": {error}"));
    let cron: Cron = text.parse().map_err(bad)?;
    let now = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now());
    cron.find_next_occurrence(&now, false).map_err(|_| Fault::at(written, "this `schedule` never comes"))?;
    Ok((text.into(), cron))
}

pub fn known_model(written: &Spanned<Model>, config: &Config) -> Checked<Model> {
    config.check_model(written.get_ref()).map_err(|unknown| Fault::at(written, unknown))?;
    Ok(written.get_ref().clone())
}

pub fn judge(name: &Name, table: &file::Judge, config: &Config) -> Checked<Judge> {
    if table.statement.get_ref().trim().is_empty() {
        return Err(Fault::at(&table.statement, "the `statement` is empty"));
    }
    if let Some(sample) = table.sample.as_ref().filter(|sample| !(0.0..=1.0).contains(sample.get_ref())) {
        return Err(Fault::at(sample, "`sample` is a share of the turns, from 0 to 1"));
    }
    let own_model = table.model.as_ref().map(|model| known_model(model, config)).transpose()?;
    let no_model =
        || Fault::at(name, format!("the judge `{name}` needs a `model`, or `judge_model` at the top of the file"));
    Ok(Judge {
        name: name.to_string(),
        statement: table.statement.get_ref().trim().into(),
        model: own_model.or(config.judge_model.clone()).ok_or_else(no_model)?,
        project: table.project.clone(),
        sample: table.sample.as_ref().map_or(DEFAULT_SAMPLE, |sample| *sample.get_ref()),
        daily_budget_usd: positive("daily_budget_usd", table.daily_budget_usd.as_ref())?
            .unwrap_or(DEFAULT_JUDGE_BUDGET_USD),
    })
}

pub fn alerts(table: &file::Alerts, variables: &mut Variables) -> Checked<Alerts> {
    let webhook = variables.endpoint(&table.webhook, &Strings::new())?;
    // Whoever has the path of Slack's webhook can post to the channel.
    let path = reqwest::Url::parse(&webhook.url).map(|url| url.path().to_owned()).unwrap_or_default();
    variables.secrets.extend(Some(path).filter(|path| path.len() >= SHORTEST_SECRET_PATH));
    let public = table.public_url.as_ref().map(|url| variables.endpoint(url, &Strings::new())).transpose()?;
    Ok(Alerts {
        webhook,
        public_url: public.map(|endpoint| endpoint.url.trim_end_matches('/').into()),
        daily_budget_usd: positive("daily_budget_usd", table.daily_budget_usd.as_ref())?,
    })
}
