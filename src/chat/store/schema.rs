//! Tells our database from any other file, and brings it up to date.

use rusqlite::Connection;

use super::trouble::{Attempt, Trouble};

/// "scnc".
const APPLICATION_ID: i64 = 0x7363_6e63;
/// Each makes the next version from the one before it. One that has been released never changes.
const MIGRATIONS: [&str; 3] = [include_str!("1.sql"), include_str!("2.sql"), include_str!("3.sql")];
const VERSION: usize = MIGRATIONS.len();

/// 0 for a database that has nothing in it yet.
pub fn version(db: &Connection) -> Attempt<usize> {
    // One statement, so that another copy cannot make the tables between two readings.
    let sql = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match db.prepare_cached(sql)?.query_row([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version, _) if version > VERSION as i64 => Err(Trouble::Newer(version)),
        (APPLICATION_ID, version @ 1.., _) => Ok(version as usize),
        (APPLICATION_ID, ..) => Err(Trouble::Damaged("it has no version".into())),
        _ => Err(Trouble::Foreign),
    }
}

/// Inside a transaction that holds the write lock.
pub fn migrate(db: &Connection) -> Attempt {
    for (migration, next) in MIGRATIONS.iter().zip(1..).skip(version(db)?) {
        db.execute_batch(migration)?;
        db.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {next}"))?;
    }
    Ok(())
}

/// Of the whole database, or only of the pages of one table and its indexes.
pub fn check(db: &Connection, table: Option<&str>) -> Attempt {
    let scope = table.map_or("1".into(), |table| format!("'{}'", table.replace('\'', "''")));
    match db.query_row(&format!("PRAGMA quick_check({scope})"), [], |row| row.get::<_, String>(0))?.as_str() {
        "ok" => Ok(()),
        faults => Err(Trouble::Damaged(faults.lines().find(|line| !line.starts_with('*')).unwrap_or(faults).into())),
    }
}
