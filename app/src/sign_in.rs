use axum::response::Response;
use leptos::prelude::*;

use crate::{action::hidden, page::Page, shell::Refresh};

pub fn sign_in_page(page: &Page) -> Response {
    let (ways, back) = (&page.engine().config.sign_in, page.param("back"));
    page.render("Sign in", Refresh::Never, || {
        view! {
            <section class="state">
                <h1>"Sign in to Nixie"</h1>
                {ways.oidc.is_some().then(|| view! { <a class="button primary" href=page.link("/sign-in/start", &[("back", back)])>"Sign in with your organisation"</a> })}
                {ways.tokens.then(|| view! {
                    <form method="post" action=page.link("/sign-in", &[]) class="stack">
                        {hidden(&[("back", back)])}
                        <label>"Token" <input type="password" name="token" required autocomplete="current-password"/></label>
                        <button class=ways.oidc.is_none().then_some("primary")>"Sign in with the token"</button>
                        <p class="quiet">"Whoever runs Nixie makes one with " <code>"nixie token create"</code> "."</p>
                    </form>
                })}
                {(!ways.tokens && ways.oidc.is_none()).then(|| view! { <p>"Open Nixie through your organisation's proxy, which signs you in."</p> })}
            </section>
        }
        .into_any()
    })
}
