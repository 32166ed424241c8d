//! Checks basic authentication against `basic_auth_users`, a map of names to bcrypt hashes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::config::secret::Secret;

const MAX_CACHED_LOGINS: usize = 128;

/// This is held while a hash is computed, so that bcrypt takes one CPU however many clients guess.
static BCRYPT_LOCK: Mutex<()> = Mutex::const_new(());

/// The users who may ask.
pub struct Passwords {
    hashes: BTreeMap<String, Secret>,
    /// Whether each recent login was right. One hash costs as much as hundreds of scrapes.
    cache: RefCell<HashMap<Login, bool>>,
}

/// The name and password that a client sent.
#[derive(PartialEq, Eq, Hash)]
struct Login {
    name: Vec<u8>,
    password: Vec<u8>,
}

impl Login {
    fn from_headers(headers: &HeaderMap) -> Option<Login> {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return None;
        }
        let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
        let colon = decoded.iter().position(|&byte| byte == b':')?;
        Some(Login { name: decoded[..colon].to_vec(), password: decoded[colon + 1..].to_vec() })
    }
}

impl Passwords {
    /// Checks that every hash is bcrypt's. Returns `None` if there are no users.
    pub fn new(hashes: BTreeMap<String, Secret>) -> Result<Option<Passwords>> {
        if hashes.is_empty() {
            return Ok(None);
        }
        for (index, hash) in hashes.values().enumerate() {
            let parts = hash.expose().parse::<bcrypt::HashParts>();
            // No name is quoted: without a space after its colon, `name:password` is one key.
            ensure!(
                parts.is_ok_and(|parts| (4..=31).contains(&parts.get_cost())),
                "basic_auth_users: user {} in alphabetical order has no bcrypt hash; \
                 `htpasswd -nB NAME` makes one",
                index + 1
            );
        }
        Ok(Some(Passwords { hashes, cache: RefCell::default() }))
    }

    /// Returns whether a request has the name and password of a user.
    pub async fn authenticate(&self, headers: &HeaderMap) -> bool {
        let Some(login) = Login::from_headers(headers) else { return false };
        if let Some(is_right) = self.cached(&login) {
            return is_right;
        }
        let lock = BCRYPT_LOCK.lock().await;
        // Another request may have checked the same login while this one waited.
        if let Some(is_right) = self.cached(&login) {
            return is_right;
        }
        let users_hash = str::from_utf8(&login.name).ok().and_then(|name| self.hashes.get(name));
        // An unknown name is checked against another user's hash, so that it takes as long.
        let Some(hash) = users_hash.or(self.hashes.values().next()).cloned() else { return false };
        let password = login.password.clone();
        // The lock moves into the work, which carries on even if this client hangs up.
        let work = spawn_blocking(move || (bcrypt::verify(password, hash.expose()), lock));
        let Ok((matches, _lock)) = work.await else { return false };
        let is_right = users_hash.is_some() && matches.unwrap_or(false);
        self.remember(login, is_right);
        is_right
    }

    fn cached(&self, login: &Login) -> Option<bool> {
        self.cache.borrow().get(login).copied()
    }

    fn remember(&self, login: Login, is_right: bool) {
        let mut cache = self.cache.borrow_mut();
        // Wrong guesses are forgotten first, so that they cannot make a scraper wait for bcrypt.
        if cache.len() >= MAX_CACHED_LOGINS {
            cache.retain(|_, was_right| *was_right);
        }
        if cache.len() >= MAX_CACHED_LOGINS {
            cache.clear();
        }
        cache.insert(login, is_right);
    }
}
