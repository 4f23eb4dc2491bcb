//! Transactions, and policies to judge them by.

use serde_json::json;
use twinsign_client::{Client, Error, Item, KeyInfo, Payload, SignedItems, new_request_id};

use super::Daemon;

pub const FRIEND: &str = "0x1111111111111111111111111111111111111111";
pub const TOKEN: &str = "0x2222222222222222222222222222222222222222";

/// On chain 1, with a fee of 10.
pub fn call(to: &str, value: u64, data: &str) -> Item {
    let fields = json!({
        "chainId": 1, "nonce": rand::random::<u32>(), "gas": 5, "maxFeePerGas": 2, "maxPriorityFeePerGas": 1,
        "to": to, "value": value, "data": data,
    });
    Payload::EthereumTransaction(fields.to_string()).into()
}

pub fn transfer(value: u64) -> Item {
    call(FRIEND, value, "")
}

pub fn token_transfer(token: &str, to: &str, amount: u64) -> Item {
    call(token, 0, &format!("a9059cbb{:0>64}{amount:064x}", &to[2..]))
}

pub async fn submit(client: &Client, key: &KeyInfo, item: Item) -> Result<SignedItems, Error> {
    client.sign_items(&key.name, vec![item], new_request_id()).await
}

/// Fees have a cap of their own, so that they do not count toward `value`.
pub fn daily_cap(value: u64) -> String {
    format!(
        "limits = [{{ chain = 1, window_hours = 24, window_value = {value}, window_fee = '1 ether' }}]"
    )
}

impl Daemon {
    /// For the last client and every key, in place of any other. It does not reload.
    pub fn set_policy(&self, rules: &str) {
        let text = std::fs::read_to_string(self.config_file()).unwrap();
        let rest = text.split("\n[[clients.policies]]").next().unwrap();
        std::fs::write(
            self.config_file(),
            format!("{rest}\n[[clients.policies]]\nkeys = ['*']\n{rules}\n"),
        )
        .unwrap();
    }
}
