//! A table that any column sorts, over all of its rows.

use std::cmp::Ordering;

use leptos::prelude::*;
use trace::format;

const PAGE: usize = 50;

/// One cell.
#[derive(Clone, Default)]
pub struct Entry {
    text: String,
    /// What a figure sorts by. A name sorts by its text.
    amount: Option<f64>,
    target: Option<String>,
}

impl Entry {
    pub fn name(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn figure(amount: Option<f64>, show: fn(Option<f64>) -> String) -> Self {
        Self::name(show(amount)).sorted_by(amount)
    }

    pub fn count(amount: u64) -> Self {
        Self::name(format::number(Some(amount))).sorted_by(Some(amount as f64))
    }

    pub fn sorted_by(self, amount: Option<f64>) -> Self {
        Self { amount, ..self }
    }

    /// A zero leads nowhere.
    pub fn to(self, target: String) -> Self {
        Self { target: Some(target).filter(|_| self.amount != Some(0.0)), ..self }
    }

    pub fn view(&self) -> impl IntoView + use<> {
        match self.target.clone() {
            Some(target) => view! { <td><a href=target>{self.text.clone()}</a></td> }.into_any(),
            None => view! { <td>{self.text.clone()}</td> }.into_any(),
        }
    }

    /// The largest figure comes first, and names from A to Z.
    fn order(&self, other: &Self) -> Ordering {
        let by_amount = other.amount.partial_cmp(&self.amount).unwrap_or(Ordering::Equal);
        by_amount.then_with(|| self.text.to_lowercase().cmp(&other.text.to_lowercase()))
    }
}

#[component]
pub fn SortedTable(#[prop(into)] caption: String, columns: Vec<String>, rows: Vec<Vec<Entry>>) -> impl IntoView {
    let count = rows.len();
    let shown = RwSignal::new(PAGE);
    // The column, and whether it is reversed.
    let sorting = RwSignal::new(None::<(usize, bool)>);
    let heading = move |(column, name): (usize, String)| {
        let direction = move || {
            let (_, is_reversed) = sorting.get().filter(|(sorted, _)| *sorted == column)?;
            Some(if is_reversed == (column == 0) { "descending" } else { "ascending" })
        };
        let sort = move |_| sorting.set(Some((column, sorting.get_untracked() == Some((column, false)))));
        view! { <th scope="col" aria-sort=direction><button type="button" on:click=sort>{name}</button></th> }
    };
    let body = move || {
        let mut sorted: Vec<&Vec<Entry>> = rows.iter().collect();
        if let Some((column, is_reversed)) = sorting.get() {
            sorted.sort_by(|one, other| one[column].order(&other[column]));
            if is_reversed {
                sorted.reverse();
            }
        }
        let row = |entries: &Vec<Entry>| view! { <tr>{entries.iter().map(Entry::view).collect_view()}</tr> };
        sorted.into_iter().take(shown.get()).map(row).collect_view()
    };
    view! {
        <div class="table" tabindex="0" role="group" aria-label=caption.clone()>
            <table>
                <caption>{caption.clone()}</caption>
                <thead><tr>{columns.into_iter().enumerate().map(heading).collect_view()}</tr></thead>
                <tbody>{body}</tbody>
            </table>
            <Show when=move || shown.get() < count>
                <button type="button" class="wide" on:click=move |_| shown.set(count)>{format!("Show all {}", format::number(Some(count as u64)))}</button>
            </Show>
        </div>
    }
}
