//! Forms post to server functions. Each returns where to go next, or an error that is shown as a page.

use axum::{
    body::to_bytes,
    extract::Request,
    http::header,
    response::{IntoResponse, Redirect},
};
use leptos::{
    prelude::*,
    server_fn::{codec::JsonEncoding, error::ServerFnErrorErr},
};
use model::{Address, Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::page::{Page, Reply};

#[derive(Debug, Serialize, Deserialize)]
pub struct AppError(Error);

impl From<Error> for AppError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl FromServerFnError for AppError {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        invalid(format!("The form could not be read: {error}.")).into()
    }
}

pub fn invalid<T: Into<String>>(message: T) -> Error {
    ErrorKind::Invalid.error(message, "Nothing was changed. Go back, and correct it.")
}

/// A form's optional field, which arrives empty when it is left out.
pub fn optional<T: std::str::FromStr>(text: &str, what: &str) -> Result<Option<T>, Error> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(|text| {
            text.parse()
                .map_err(|_| invalid(format!("“{text}” is not {what}.")))
        })
        .transpose()
}

pub fn page() -> Result<Page, AppError> {
    use_context().ok_or_else(|| {
        ErrorKind::SignIn
            .error("The request has no actor.", "Sign in.")
            .into()
    })
}

/// Room for a 1 MiB message once it is escaped.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

pub async fn act(page: Page, request: Request) -> Reply {
    let (parts, body) = request.into_parts();
    let too_large =
        |_| ErrorKind::TooLarge.error("The form is over 8 MiB.", "Import a file instead.");
    let mut request = Request::from_parts(
        parts,
        to_bytes(body, MAX_REQUEST_BYTES)
            .await
            .map_err(too_large)?
            .into(),
    );
    // Without these, Leptos would send a failed form back with its error in the URL, where anyone could forge one.
    request.headers_mut().remove(header::ACCEPT);
    request.headers_mut().remove(header::REFERER);
    let response =
        leptos_axum::handle_server_fns_with_context(move || provide_context(page.clone()), request)
            .await
            .into_response();
    let body = to_bytes(response.into_body(), 1 << 20)
        .await
        .unwrap_or_default();
    match (
        serde_json::from_slice::<String>(&body),
        serde_json::from_slice::<Error>(&body),
    ) {
        (Ok(next), _) => Ok(Redirect::to(&next).into_response()),
        (_, error) => Err(error
            .unwrap_or_else(|_| {
                ErrorKind::NotFound.error("There is no such action.", "Reload the page.")
            })
            .into()),
    }
}

pub fn action_paths() -> Vec<&'static str> {
    leptos::server_fn::axum::server_fn_paths()
        .map(|(path, _)| path)
        .collect()
}

pub fn hidden(fields: &[(&str, &str)]) -> AnyView {
    let field = |(name, value): &(&str, &str)| view! { <input type="hidden" name=name.to_string() value=value.to_string()/> };
    fields.iter().map(field).collect_view().into_any()
}

impl Page {
    /// A form that posts to the server function of this name.
    pub(crate) fn form(
        &self,
        action: &str,
        class: &'static str,
        fields: &[(&str, &str)],
        body: impl IntoView + 'static,
    ) -> AnyView {
        view! { <form method="post" action=self.link(&format!("/actions/{action}"), &[]) class=class>{hidden(fields)}{body}</form> }.into_any()
    }

    /// As [`Self::form`], about one queue or function, and coming back to this page.
    pub(crate) fn form_on(
        &self,
        action: &str,
        at: &Address,
        class: &'static str,
        fields: &[(&str, &str)],
        body: impl IntoView + 'static,
    ) -> AnyView {
        let back = self.with(&[]);
        let own = [
            ("account", at.account.as_deref().unwrap_or_default()),
            ("name", &at.name),
            ("back", &back),
        ];
        self.form(action, class, &[&own, fields].concat(), body)
    }
}
