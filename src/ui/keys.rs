//! The Keys page: creating and revoking the keys of a shared server.

use leptos::prelude::*;
use trace::{
    keys::{CreatedKey, KeyEntry, KeyList, NewKey, Role},
    links,
};

use super::{
    api, clock,
    shared::use_shared,
    widgets::{
        CopyButton, Field, Loaded, Menu, Notice, Problem, Select, Table, dispatch_once, error_of, on_success, set_title,
    },
};

const ROUTE: &str = "/api/v1/keys";

fn role_label(role: Role) -> &'static str {
    match role {
        Role::Send => "send: traces, scores and the proxy",
        Role::Read => "read: changes nothing",
        Role::Full => "full: everything",
    }
}

#[component]
pub fn KeysPage() -> impl IntoView {
    set_title("Keys");
    let resource = LocalResource::new(|| api::get::<KeyList>(ROUTE));
    let reload = Callback::new(move |()| resource.refetch());
    let shared = use_shared();
    let may_manage = Memo::new(move |_| shared.caller.read().as_ref().is_some_and(|caller| caller.is_admin()));
    let table = move |KeyList { keys }: KeyList| {
        if keys.is_empty() {
            return view! { <Notice title="No keys yet">"Give each sender and each team a key of its own, which you can revoke alone."</Notice> }.into_any();
        }
        view! {
            <Table caption="Keys" columns=&["Name", "Role", "Project", "Created", "State"]>
                {keys.into_iter().map(|key| view! { <KeyRow key reload /> }).collect_view()}
            </Table>
        }
        .into_any()
    };
    view! {
        <main class="keys-page scroll">
            <div class="page">
                <Show when=move || may_manage.get()><NewKeyForm reload /></Show>
                <section class="sheet" aria-label="All keys"><Loaded resource waiting="Loading the keys…" children=table /></section>
            </div>
        </main>
    }
}

#[component]
fn NewKeyForm(reload: Callback<()>) -> impl IntoView {
    let (name, project, role) = (RwSignal::new(String::new()), RwSignal::new(String::new()), RwSignal::new(Role::Send));
    let created = RwSignal::new(None::<String>);
    let create = Action::new_local(|asked: &NewKey| {
        let body = serde_json::to_string(asked).unwrap_or_default();
        async move { api::parse::<CreatedKey>(&api::post_body(ROUTE, body.into()).await?) }
    });
    on_success(create, move |CreatedKey { key }| {
        created.set(Some(key));
        name.set(String::new());
        reload.run(());
    });
    let submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        // The second click of a double click finds the name gone.
        if name.read_untracked().is_empty() && created.read_untracked().is_some() {
            return;
        }
        let project = Some(project.get_untracked()).filter(|name| !name.trim().is_empty());
        dispatch_once(create, NewKey { name: name.get_untracked(), role: role.get_untracked(), project });
    };
    let roles = Vec::from(Role::ALL.map(|role| (role.as_str().to_owned(), role_label(role).to_owned())));
    let choose = Callback::new(move |name: String| role.set(Role::named(&name).unwrap_or(Role::Send)));
    let shared = use_shared();
    let shown = |key: String| {
        view! {
            <div class="created" role="status">
                <div class="section-head"><p>"Copy the key now. It is not shown again."</p><CopyButton what="the key" text=key.clone() /></div>
                <code class="box new-key">{key}</code>
            </div>
        }
    };
    view! {
        <section class="sheet" aria-label="New key">
            <h2>"New key"</h2>
            // The first key ends the page's own access, so it could not be shown here.
            <Show when=move || shared.roster.read().is_shared fallback=|| view! {
                <p>"This server asks nobody for a key. Start it with " <code>"AGENT_STEPS_TOKEN"</code> ", or make the first key with " <code>"agent-steps keys create admin --role full"</code> "."</p>
            }>
                <form class="key-form" on:submit=submit>
                    <Field label="Name" value=name rows=1 placeholder="checkout-production" />
                    <div class="field"><span aria-hidden="true">"Role"</span><Select name="Role" options=roles.clone() value=Signal::derive(move || role.get().as_str().to_owned()) choose /></div>
                    <Field label="Project" value=project rows=1 placeholder="All projects" />
                    <button class="primary">"Create key"</button>
                </form>
            </Show>
            <Problem error=error_of(create) />
            {move || created.get().map(shown)}
        </section>
    }
}

#[component]
fn KeyRow(key: KeyEntry, reload: Callback<()>) -> impl IntoView {
    let now = use_shared().now.get_untracked();
    let name = StoredValue::new(key.name.clone());
    let revoke = Action::new_local(|name: &String| {
        let path = format!("{ROUTE}/{}", links::encode(name));
        async move { api::delete(&path).await }
    });
    on_success(revoke, move |()| reload.run(()));
    let state = match key.revoked_at {
        Some(at) => view! { <span class="muted">{format!("Revoked {}", clock::brief(at, now))}</span> }.into_any(),
        None => view! {
            <Menu label="Revoke">
                <div class="form">
                    <p>"Revoke " <strong>{name.get_value()}</strong> "? Whatever uses it stops at once."</p>
                    <button type="button" class="danger" on:click=move |_| dispatch_once(revoke, name.get_value())>"Revoke for good"</button>
                    <Problem error=error_of(revoke) />
                </div>
            </Menu>
        }
        .into_any(),
    };
    view! {
        <tr>
            <td><span class="name">{key.name}</span></td>
            <td>{key.role.as_str()}</td>
            <td>{key.project.unwrap_or_else(|| "All projects".into())}</td>
            <td>{clock::brief(key.created_at, now)}</td>
            <td>{state}</td>
        </tr>
    }
}
