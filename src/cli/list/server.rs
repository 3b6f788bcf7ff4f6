//! `sconce list --server`: what one server has.

use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::setup::Setup;
use crate::cli::{interrupt, output, table};
use crate::engine::protocol::Served;
use crate::library::served::path_of;
use crate::remote::{self, Offered};

pub fn start(server: &str, setup: &Setup) -> Outcome {
    let (servers, server) = (setup.folders.servers.clone(), server.to_owned());
    let listing = interrupt::aside(move || remote::listing(&servers, Served { server: &server, name: "" }))?;
    let (product, lists) = (listing.product.name(), [&listing.models, &listing.specialists]);
    if setup.options.json {
        let entry = |one: &Offered| json!({"name": one.name, "path": path_of(&listing, one), "bytes": one.bytes, "source": product, "rank": null, "context": one.context});
        let [models, adapters] = lists.map(|list| Vec::from_iter(list.iter().map(entry)));
        return output::json(&json!({"model": null, "models": models, "adapters": adapters}));
    }
    let row = |one: &Offered| format!("  {}\n", table::one_line(&one.name));
    let [models, specialists] =
        lists.map(|list| if list.is_empty() { "  None\n".into() } else { list.iter().map(row).collect::<String>() });
    output::text(&format!("Models on {} ({product})\n{models}\nSpecialists\n{specialists}", listing.url))
}
