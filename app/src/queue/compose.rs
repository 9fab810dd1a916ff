//! Writing a message: editing one before its redrive, or sending a new one.

use std::{collections::BTreeMap, time::Duration};

use axum::extract::Path;
use engine::payload::as_typed;
use leptos::prelude::*;
use model::{Address, Attribute, Detail, Edit, Kind, Message, Place, Request, Role, Selection};
use serde::{Deserialize, Serialize};

use crate::{
    action::{self, AppError, invalid, optional},
    jobs::preview::PathFields,
    page::{Page, Reply, address},
    shell::Refresh,
    ui,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AttributeRow {
    name: String,
    kind: String,
    value: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Composed {
    account: String,
    name: String,
    /// The message that it starts from, and where that is.
    id: String,
    from: String,
    body: String,
    attributes: Vec<AttributeRow>,
    group: String,
    deduplication_id: String,
    delay: String,
    per_line: String,
}

impl Composed {
    async fn original(&self, page: &Page) -> model::Result<Detail> {
        match self.id.is_empty() {
            true => Ok(Detail::default()),
            false => {
                page.engine()
                    .message(
                        &page.actor,
                        &address(&self.account, &self.name),
                        self.from.parse().unwrap_or_default(),
                        &self.id,
                        Duration::ZERO,
                    )
                    .await
            }
        }
    }

    fn attributes(&self, original: &Message) -> model::Result<BTreeMap<String, Attribute>> {
        let mut attributes = BTreeMap::new();
        for row in self
            .attributes
            .iter()
            .filter(|row| !row.name.trim().is_empty())
        {
            let (name, kind) = (
                row.name.trim(),
                Some(row.kind.trim())
                    .filter(|kind| !kind.is_empty())
                    .unwrap_or("String"),
            );
            if attributes
                .insert(
                    name.into(),
                    Attribute::new(
                        kind,
                        as_typed(&row.value, original.attribute(name).unwrap_or_default()),
                    ),
                )
                .is_some()
            {
                return Err(invalid(format!("Two attributes are named {name}.")));
            }
        }
        Ok(attributes)
    }
}

#[server(prefix = "/actions", endpoint = "edit")]
async fn edit_message(#[server(flatten)] form: Composed) -> Result<String, AppError> {
    let page = action::page()?;
    let original = form.original(&page).await?;
    let (payload, attributes) = (
        as_typed(&form.body, &original.payload),
        form.attributes(&original.message)?,
    );
    let edits = [
        (payload != original.payload).then_some(Edit::Payload(payload)),
        (attributes != original.message.attributes).then_some(Edit::Attributes(attributes)),
    ];
    let request = Request {
        from: form.from.parse().unwrap_or_default(),
        selection: Some(Selection::Ids(vec![form.id.clone()])),
        edits: edits.into_iter().flatten().collect(),
        live: true,
        ..Request::new(Kind::Redrive, &address(&form.account, &form.name))
    };
    Ok(page.job_link(page.engine().preview(&page.actor, request).await?.id))
}

#[server(prefix = "/actions", endpoint = "send")]
async fn send_messages(#[server(flatten)] form: Composed, to: String) -> Result<String, AppError> {
    let page = action::page()?;
    let original = form.original(&page).await?.message;
    let (text, attributes) = (
        as_typed(&form.body, &original.body),
        form.attributes(&original)?,
    );
    let bodies: Vec<&str> = if form.per_line.is_empty() {
        vec![&text]
    } else {
        text.lines()
            .filter(|line| !line.trim().is_empty())
            .collect()
    };
    let (group, id) = (
        optional(&form.group, "a group")?,
        optional::<String>(&form.deduplication_id, "an id")?,
    );
    let message = |body: &str| Message {
        body: body.into(),
        attributes: attributes.clone(),
        group: group.clone(),
        deduplication_id: id.clone(),
        masked: original.masked,
        ..Message::default()
    };
    let request = Request {
        delay: optional(&form.delay, "a number of seconds")?,
        ..Request::new(Kind::Send, &address(&form.account, to.trim()))
    };
    Ok(page.job_link(
        page.engine()
            .preview_send(
                &page.actor,
                request,
                bodies.into_iter().map(message).collect(),
            )
            .await?
            .id,
    ))
}

fn attribute_rows(attributes: &BTreeMap<String, Attribute>) -> AnyView {
    let blank = (String::new(), Attribute::new("String", ""));
    let rows = attributes.clone().into_iter().chain(std::iter::repeat_n(blank, 3)).take(10).enumerate().map(|(at, (name, attribute))| {
        view! {
            <input name=format!("attributes[{at}][name]") value=name placeholder="Name" aria-label="Attribute name"/>
            <input name=format!("attributes[{at}][kind]") value=attribute.data_type.clone() list="types" aria-label="Attribute type"/>
            {ui::textarea(format!("attributes[{at}][value]"), "Attribute value", 1, attribute.value())}
        }
    });
    view! {
        <fieldset>
            <legend>"Attributes " <span class="quiet">"Clear a name to remove one. Binary values are in base64."</span></legend>
            <div class="attribute-rows">{rows.collect_view()}</div>
            <datalist id="types">{["String", "Number", "Binary"].map(|kind| view! { <option value=kind></option> })}</datalist>
        </fieldset>
    }
    .into_any()
}

async fn start(page: &Page, name: &str) -> model::Result<(Address, Detail)> {
    let at = page
        .engine()
        .locate(
            &page.actor,
            Role::Operator,
            &page.address(name),
            page.place(),
        )
        .await?;
    let form = Composed {
        account: at.account.clone().unwrap_or_default(),
        name: at.name.clone(),
        id: page.param("m").into(),
        from: page.param("in").into(),
        ..Composed::default()
    };
    Ok((at, form.original(page).await?))
}

fn heading(page: &Page, at: &Address, title: &'static str) -> AnyView {
    view! { <div class="what"><a href=page.queue_link(at, "", &[("in", page.param("in")), ("m", page.param("m"))])>{format!("← {}", at.name)}</a><h1>{title}</h1></div> }.into_any()
}

pub async fn edit_page(page: Page, Path(name): Path<String>) -> Reply {
    let (at, detail) = start(&page, &name).await?;
    let (id, from): (&str, &str) = (&detail.message.id, Place::into(page.place()));
    Ok(page.render("Edit and redrive", Refresh::Never, || {
        let wrapped = detail.layers.iter().map(|layer| layer.label()).collect::<Vec<_>>().join(", ");
        let whole = view! {
            <h2>"Edit it by hand"</h2>
            {(!wrapped.is_empty()).then(|| view! { <p class="quiet">{format!("This is the payload inside: {wrapped}. It is wrapped again when it is sent.")}</p> })}
            {ui::textarea("body".into(), "Payload", 10, &detail.payload)}
            {attribute_rows(&detail.message.attributes)}
            <div><button class="primary">"Preview the redrive"</button></div>
        };
        let one_path = view! { <h2>"Change one value"</h2><PathFields required=true/><div><button>"Preview with this change"</button></div> };
        view! {
            <div class="narrow">
                {heading(&page, &at, "Edit and redrive")}
                {detail.error.clone().map(|error| ui::notice("", view! { <p>"It failed with " <code>{error}</code></p> }))}
                {page.form_on("preview", &at, "panel stack", &[("act", "redrive:edited"), ("ids[]", id), ("from", from)], one_path)}
                {match detail.message.masked {
                    true => ui::notice("", "Parts of this message are masked, so it can be changed only one value at a time."),
                    false => page.form_on("edit", &at, "panel stack", &[("id", id), ("from", from)], whole),
                }}
            </div>
        }
        .into_any()
    }))
}

pub async fn send_page(page: Page, Path(name): Path<String>) -> Reply {
    let (at, Detail { message, .. }) = start(&page, &name).await?;
    Ok(page.render("Send messages", Refresh::Never, || {
        let to = message.source.as_deref().map_or(&*at.name, model::short_name).to_owned();
        let fields = view! {
            <h2>"Write one"</h2>
            <label>"To the queue" <input name="to" value=to required/></label>
            <label>"Body" {ui::textarea("body".into(), "Body", 8, &message.body)}</label>
            <label class="check"><input type="checkbox" name="per_line"/>"Send each line as a message of its own"</label>
            {attribute_rows(&message.attributes)}
            <div class="row">
                <label>"Group" <input name="group" value=message.group.clone()/></label>
                <label>"Deduplication id" <input name="deduplication_id" placeholder="random"/></label>
                <label>"Delay in seconds" <input name="delay" type="number" min="0" max="900"/></label>
            </div>
            <div><button class="primary">"Preview the send"</button></div>
        };
        view! {
            <div class="narrow">
                {heading(&page, &at, "Send messages")}
                {page.form_on("send", &at, "panel stack", &[("id", &message.id), ("from", page.param("in"))], fields)}
                {super::import::form(&page, &at)}
            </div>
        }
        .into_any()
    }))
}
