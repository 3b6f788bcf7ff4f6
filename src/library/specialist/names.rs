//! Which specialist a name means, and the shortest name that means a specialist.

use std::cmp::Reverse;

use super::search::Located;
use crate::library::cache;
use crate::library::stores::Place;

pub const NONE: &str = "none";
pub const AUTO: &str = "auto";

/// `name` without the extension of an adapter's file.
pub fn stem(name: &str) -> &str {
    let is_known = |extension: &str| ["safetensors", "gguf"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    name.rsplit_once('.').filter(|(_, extension)| is_known(extension)).map_or(name, |(stem, _)| stem)
}

/// `sql` for `sql`, `sql_v2` and `sql_v2.gguf`.
pub fn family(name: &str) -> &str {
    split_version(name).0
}

pub fn split_version(name: &str) -> (&str, Option<u128>) {
    let stem = stem(name);
    let versioned = stem.rsplit_once('_').and_then(|(family, tail)| {
        let digits = tail.strip_prefix(['v', 'V']).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        Some((family, Some(digits.parse().ok()?)))
    });
    versioned.unwrap_or((stem, None))
}

/// Among those of one family, the least is the one meant.
fn precedence(located: &Located) -> (Place, Reverse<Option<u128>>) {
    (located.place, Reverse(split_version(&located.name).1))
}

fn same(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

/// Those for which `rank` gives the least.
fn best<T: Ord>(known: &[Located], rank: impl Fn(&Located) -> Option<T>) -> Vec<&Located> {
    let ranked: Vec<_> = known.iter().filter_map(|located| Some((rank(located)?, located))).collect();
    let least = ranked.iter().map(|(rank, _)| rank).min();
    ranked.iter().filter(|(rank, _)| Some(rank) == least).map(|&(_, located)| located).collect()
}

/// What `typed` is the whole name of. More than one is a tie.
pub fn whole<'a>(typed: &str, known: &'a [Located]) -> Vec<&'a Located> {
    best(known, |located| {
        let name = located.name.as_str();
        let in_place = typed.strip_prefix(located.place.prefix()).filter(|rest| same(rest, name));
        let is_match = in_place.is_some() || [name, stem(name), family(name)].iter().any(|form| same(form, typed));
        let differs_in_case = !name.starts_with(in_place.unwrap_or(typed));
        is_match.then(|| (in_place.is_none(), precedence(located), differs_in_case, located.is_file))
    })
}

/// What `typed` is a part of, in the strictest way that it is of any. Versions of one specialist count as one.
pub fn partial<'a>(typed: &str, known: &'a [Located]) -> Vec<&'a Located> {
    let wanted = typed.to_lowercase();
    let (last, first) = (format!("/{wanted}"), format!("{wanted}/"));
    let matches = best(known, |located| {
        let name = located.name.to_lowercase();
        let ways = [
            [&name, stem(&name), family(&name)].iter().any(|form| form.ends_with(&last)),
            name.starts_with(&first),
            // `owner/sql` is a repository of its own, not a part of `owner/sql-large`.
            !cache::is_repo_id(typed) && !typed.starts_with(['.', '/', '~']) && stem(&name).contains(&wanted),
        ];
        ways.iter().position(|&matches| matches)
    });
    let hides = |other: &Located, located: &Located| {
        same(family(&other.name), family(&located.name))
            && (precedence(other), other.is_file) < (precedence(located), located.is_file)
    };
    matches.iter().copied().filter(|located| !matches.iter().any(|other| hides(other, located))).collect()
}

/// The shortest whole name that means `located` and no other of `known`.
pub fn name_of(located: &Located, known: &[Located]) -> String {
    let means_it = |name: &&str| {
        ![NONE, AUTO].iter().any(|word| same(word, name))
            && matches!(whole(name, known)[..], [only] if only.source == located.source)
    };
    let in_place = format!("{}{}", located.place.prefix(), located.name);
    let short = [stem(&located.name), &located.name, &in_place].into_iter().find(means_it).map(str::to_owned);
    // Two folders of one place may each have one of this name.
    short.or_else(|| Some(located.source.path()?.display().to_string())).unwrap_or(in_place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::protocol::AdapterSource;

    fn located(place: Place, name: &str) -> Located {
        let source = AdapterSource::Path(format!("{}{name}", place.prefix()).into());
        Located { name: name.to_owned(), source, place, is_file: stem(name) != name }
    }

    #[test]
    fn only_a_number_after_an_underscore_and_a_v_is_a_version() {
        assert_eq!(split_version("my_sql_V010.GGUF"), ("my_sql", Some(10)));
        for name in ["sql_v", "sql_v+1", "sql_v1b", "sql-v1", "sql_v1/checkpoint-5"] {
            assert_eq!(split_version(name), (name, None));
        }
    }

    #[test]
    fn every_specialist_has_a_name_that_means_it_alone() {
        let own = ["sql", "sql_v2", "sql_v2.gguf", "a.gguf", "a.safetensors", "B", "b", "none", "c.gguf"];
        let mut known = own.map(|name| located(Place::Adapters, name)).to_vec();
        known.extend([located(Place::Bundled, "sql"), located(Place::Models, "c"), located(Place::Hub, "acme/sql")]);
        let names: Vec<_> = known.iter().map(|located| name_of(located, &known)).collect();
        assert_eq!(
            names.join(" "),
            "adapters/sql sql_v2 sql_v2.gguf a.gguf a.safetensors B b adapters/none c bundled/sql models/c acme/sql"
        );
        for (name, located) in names.iter().zip(&known) {
            assert!(matches!(whole(name, &known)[..], [only] if only.source == located.source), "{name}");
        }
    }
}
