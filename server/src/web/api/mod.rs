//! The JSON API. Its OpenAPI document is generated from these handlers.

mod jobs;
mod object;
mod reading;

use std::sync::Arc;

use app::Failure;
use axum::{
    Json, Router,
    extract::{MatchedPath, Query, Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::get,
};
use model::{Address, Error, ErrorKind, Unknown, words};
use object::Object;
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, OpenApi, ToSchema,
    openapi::{
        ContentBuilder, Ref, RefOr, ResponseBuilder, Server,
        path::ParameterIn,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

type Answer<T> = Result<Json<T>, Failure>;

#[derive(OpenApi)]
#[openapi(info(title = "Nixie", description = "What the command line does, as JSON."), components(schemas(Error, model::Place)), security(("token" = [])))]
struct Api;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Account {
    /// Needed only when several accounts have a queue of this name.
    account: Option<String>,
}

impl Account {
    fn address(self, name: String) -> Address {
        Address {
            account: self.account,
            name,
        }
    }
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The previous page's `next_offset`.
    #[param(maximum = 1000000000)]
    offset: Option<u32>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Paged<T> {
    items: Vec<T>,
    /// Null on the last page.
    next_offset: Option<usize>,
    /// False when the list comes from a partial or outdated scan, or a read that was cut short.
    complete: bool,
    /// How many payloads a search could not look into, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<u64>,
    /// Why a search is not complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unknown: Vec<Unknown>,
}

impl Paging {
    /// The rows to fetch: the page, and one more to tell whether there is a next.
    fn rows(self) -> Result<std::ops::Range<usize>, Error> {
        let (offset, limit) = (
            self.offset.unwrap_or(0) as usize,
            self.limit.unwrap_or(100) as usize,
        );
        let fits = (1..=1000).contains(&limit) && offset <= 1_000_000_000;
        fits.then_some(offset..offset + limit + 1).ok_or_else(|| {
            ErrorKind::Invalid.error(
                "The limit is 1 to 1,000, and the offset at most a billion.",
                "Ask for less.",
            )
        })
    }

    /// From the rows that [`Self::rows`] named.
    fn page<T>(self, mut items: Vec<T>, complete: bool) -> Answer<Paged<T>> {
        let rows = self.rows()?;
        let next_offset = (items.len() == rows.len())
            .then(|| items.pop())
            .map(|_| rows.end - 1);
        Ok(Json(Paged {
            items,
            next_offset,
            complete,
            unreadable: None,
            unknown: Vec::new(),
        }))
    }

    fn page_of<T>(self, all: impl IntoIterator<Item = T>, complete: bool) -> Answer<Paged<T>> {
        let rows = self.rows()?;
        self.page(
            all.into_iter().skip(rows.start).take(rows.len()).collect(),
            complete,
        )
    }
}

/// A misspelt `where` must not quietly match everything.
async fn refuse_unknown_parameters(
    State(document): State<Arc<utoipa::openapi::OpenApi>>,
    route: MatchedPath,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let operation =
        document
            .paths
            .paths
            .get(route.as_str())
            .and_then(|path| match request.method().as_str() {
                "POST" => path.post.as_ref(),
                "PUT" => path.put.as_ref(),
                "GET" | "HEAD" => path.get.as_ref(),
                _ => None,
            });
    let Some(operation) = operation else {
        return Ok(next.run(request).await);
    };
    let is_known = |name: &str| {
        operation.parameters.iter().flatten().any(|parameter| matches!(parameter, RefOr::T(known) if known.name == name && known.parameter_in == ParameterIn::Query))
    };
    match given.iter().find(|(name, _)| !is_known(name)) {
        Some((name, _)) => Err(ErrorKind::Invalid
            .error(
                format!(
                    "There is no parameter named “{}” here.",
                    words::clip(name, 60)
                ),
                "/api/v1/openapi.json lists them.",
            )
            .into()),
        None => Ok(next.run(request).await),
    }
}

pub fn router(base: &str) -> Router {
    let v1 = OpenApiRouter::new()
        .routes(routes!(reading::queues))
        .routes(routes!(reading::scan))
        .routes(routes!(reading::messages, jobs::send))
        .routes(routes!(reading::message))
        .routes(routes!(reading::matches))
        .routes(routes!(reading::export))
        .routes(routes!(reading::causes))
        .routes(routes!(reading::note))
        .routes(routes!(reading::invocations))
        .routes(routes!(reading::findings))
        .routes(routes!(reading::audit))
        .routes(routes!(jobs::import))
        .routes(routes!(jobs::list, jobs::create))
        .routes(routes!(jobs::one))
        .routes(routes!(jobs::items))
        .routes(routes!(jobs::confirm))
        .routes(routes!(jobs::resume))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::rate))
        .routes(routes!(jobs::backlog))
        .routes(routes!(jobs::move_tasks))
        .routes(routes!(jobs::cancel_move_task));
    let (router, mut document) = OpenApiRouter::with_openapi(Api::openapi())
        .nest("/api/v1", v1)
        .split_for_parts();
    let error = ResponseBuilder::new().description("Every error has this shape.");
    let error = error
        .content(
            "application/json",
            ContentBuilder::new()
                .schema(Some(Ref::from_schema_name("Error")))
                .build(),
        )
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put]
            .into_iter()
            .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".into(), error.clone().into());
        }
    }
    document
        .components
        .get_or_insert_default()
        .add_security_scheme(
            "token",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
    document.servers = (!base.is_empty()).then(|| vec![Server::new(base)]);
    router
        .route_layer(from_fn_with_state(
            Arc::new(document.clone()),
            refuse_unknown_parameters,
        ))
        .route("/api/v1/openapi.json", get(Json(document)))
}
