//! `basic_auth_users`: names and bcrypt hashes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderMap};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::config::secret::Secret;

const MAX_VERDICTS: usize = 128;

/// However many clients guess, bcrypt takes one CPU.
static HASHING: LazyLock<Arc<Mutex<()>>> = LazyLock::new(Arc::default);

pub struct Passwords {
    hashes: BTreeMap<String, Secret>,
    /// By `name:password`. One hash costs as much as hundreds of scrapes.
    verdicts: RefCell<HashMap<Vec<u8>, bool>>,
}

impl Passwords {
    /// `None` if there are no users.
    pub fn new(hashes: BTreeMap<String, Secret>) -> Result<Option<Passwords>> {
        for (index, hash) in hashes.values().enumerate() {
            let parts = hash.expose().parse::<bcrypt::HashParts>();
            // No name is quoted: without a space after its colon, `name:password` is one key.
            ensure!(
                parts.is_ok_and(|parts| (4..=31).contains(&parts.get_cost())),
                "basic_auth_users: user {} in alphabetical order has no bcrypt hash; `htpasswd -nB NAME` makes one",
                index + 1
            );
        }
        Ok((!hashes.is_empty()).then(|| Passwords { hashes, verdicts: RefCell::default() }))
    }

    pub async fn admit(&self, headers: &HeaderMap) -> bool {
        self.verdict(headers).await == Some(true)
    }

    async fn verdict(&self, headers: &HeaderMap) -> Option<bool> {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let login = BASE64_STANDARD.decode(encoded.trim()).ok();
        let login = login.filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let remembered = || self.verdicts.borrow().get(&login).copied();
        if let Some(verdict) = remembered() {
            return Some(verdict);
        }
        let turn = Arc::clone(&HASHING).lock_owned().await;
        if let Some(verdict) = remembered() {
            return Some(verdict);
        }
        let colon = login.iter().position(|&byte| byte == b':')?;
        let own = str::from_utf8(&login[..colon]).ok().and_then(|name| self.hashes.get(name));
        // An unknown name takes as long as a known one.
        let hash = own.or(self.hashes.values().next())?.clone();
        let password = login[colon + 1..].to_vec();
        // The turn goes with the work, which carries on even if this client hangs up.
        let work = spawn_blocking(move || (bcrypt::verify(password, hash.expose()), turn));
        let (matches, _turn) = work.await.ok()?;
        let verdict = matches.unwrap_or(false) && own.is_some();
        self.remember(login, verdict);
        Some(verdict)
    }

    fn remember(&self, login: Vec<u8>, verdict: bool) {
        let mut verdicts = self.verdicts.borrow_mut();
        // Wrong guesses go first, so that they cannot make a real scraper wait for bcrypt.
        if verdicts.len() >= MAX_VERDICTS {
            verdicts.retain(|_, right| *right);
        }
        if verdicts.len() >= MAX_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(login, verdict);
    }
}
