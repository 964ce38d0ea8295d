//! What is wrong: how often, since when, and for whom.

use leptos::prelude::*;
use trace::{Time, format, insights::Problem, shorten};

use super::links::Links;
use crate::ui::{clock, shared::use_shared};

const SHOWN_AT_FIRST: usize = 8;
const USERS_SHOWN: usize = 3;

fn trend(counts: &[u64]) -> impl IntoView + use<> {
    let highest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let (earlier, later) = counts.split_at(counts.len() / 2);
    let [earlier, later] = [earlier, later].map(|half| format::number(Some(half.iter().sum())));
    let label = format!("{earlier} in the first half of the range, {later} in the second");
    let bar = |&count: &u64| view! { <span class:some=count != 0 style:height=format!("{:.0}%", 100.0 * count as f64 / highest)></span> };
    view! { <span class="trend" role="img" aria-label=label.clone() title=label>{counts.iter().map(bar).collect_view()}</span> }
}

fn row(problem: &Problem, links: &Links, now: Time) -> impl IntoView + use<> {
    let links = links.and(&problem.filters);
    let release = problem.first_release.as_ref().map(|release| {
        view! { ", in release " <a href=links.to(&[("release", release)])>{shorten(release, 40)}</a> }
    });
    let user = |user: &String| view! { <a class="tag" href=links.to(&[("user", user)])>{shorten(user, 24)}</a> };
    let users = (problem.users > 0).then(|| {
        view! {
            <a href=links.to_groups("user") title="Its turns by user">{format::count(problem.users, "user")}</a>
            {problem.top_users.iter().take(USERS_SHOWN).map(user).collect_view()}
        }
    });
    view! {
        <li data-problem=problem.kind.as_str()>
            <div class="what">
                <p><span class="pill">{problem.kind.as_str()}</span> " " <a class="name" href=links.to_all()>{problem.title.clone()}</a></p>
                <p class="muted small">
                    "First seen " <time title=clock::full(problem.first_seen)>{clock::brief(problem.first_seen, now)}</time> {release}
                    ". Last seen " <time title=clock::full(problem.last_seen)>{clock::brief(problem.last_seen, now)}</time> "."
                </p>
            </div>
            {trend(&problem.trend)}
            <a class="how-many" href=links.to_all()>{format::count(problem.turns, "turn")}</a>
            <span class="who">{users}</span>
            <span class="muted cost">{format::known([format::usd(problem.cost_usd)], "")}</span>
        </li>
    }
}

#[component]
pub fn Problems(problems: Vec<Problem>, links: Links) -> impl IntoView {
    let now = use_shared().now.get_untracked();
    let count = problems.len();
    let shown = RwSignal::new(SHOWN_AT_FIRST);
    view! {
        <section class="sheet problems" aria-label="Problems">
            <h2>"Problems"</h2>
            {(count == 0).then(|| view! { <p class="muted">"No failure, flag, loop or jump in cost or latency among these turns."</p> })}
            <ol>{move || problems.iter().take(shown.get()).map(|problem| row(problem, &links, now)).collect_view()}</ol>
            <Show when=move || shown.get() < count>
                <button type="button" class="wide" on:click=move |_| shown.set(count)>{format!("Show all {}", format::count(count as u64, "problem"))}</button>
            </Show>
        </section>
    }
}
