//! Protobuf to validated types, in both directions of the API.

use prost::Message;
use twinsign_core::Invalid;
use twinsign_core::api::{Approval, HashFunction, Item, Receipt, SignRequest};
use twinsign_core::key::{KeyInfo, Signature};
use twinsign_proto::{KeyChange, v1};

use crate::text::assert_plain;
use crate::{identity, name, protocol};

pub fn check(data: &[u8]) {
    if let Ok(message) = v1::BatchSignRequest::decode(data)
        && let Some(request) = valid(SignRequest::try_from(&message))
    {
        valid(protocol::key_info().targets(&request.items()[..1]));
        if let Some(approval) =
            message.approval.as_ref().and_then(|approval| valid(Approval::try_from(approval)))
        {
            // Only the request that was approved passes.
            let passed =
                approval.check(&identity(1).public(), &name("test"), &request.terms(), 0).is_ok();
            assert!(!passed || request.terms() == approved_request().terms());
            assert_eq!(
                SignRequest::try_from(&v1::BatchSignRequest::new(&request, approval)),
                Ok(request)
            );
        }
    }
    change::<v1::CreateKeyRequest>(data);
    change::<v1::RefreshKeyRequest>(data);
    change::<v1::SetKeyStateRequest>(data);
    if let Some(key) = v1::Key::decode(data).ok().and_then(|key| valid(KeyInfo::try_from(key))) {
        assert_eq!(KeyInfo::try_from(v1::Key::from(&key)).as_ref(), Ok(&key));
        for path in ["m", "m/1"] {
            valid(key.derive(&path.parse().unwrap()))
                .map(|key| (key.xpub(), key.ethereum_address()));
        }
    }
    if let Some(signature) =
        v1::Signature::decode(data).ok().and_then(|each| valid(Signature::try_from(each)))
    {
        let key = protocol::key_info();
        assert!(!key.public_key.verifies(key.spec.scheme.curve, &[7; 32], &signature));
    }
    if let Ok(receipt) = v1::Receipt::decode(data) {
        valid(Receipt::try_from(receipt));
    }
}

fn change<R: KeyChange + Message + Default>(data: &[u8]) {
    if let Ok(message) = R::decode(data) {
        valid(message.terms());
    }
}

fn valid<T>(result: Result<T, Invalid>) -> Option<T> {
    result.inspect_err(assert_plain).ok()
}

pub(crate) fn approved_request() -> SignRequest {
    let items = vec![
        Item::hash([1; 32]).at("m/0/7".parse().unwrap()),
        Item::message(HashFunction::Sha256d, "hi"),
    ];
    SignRequest::new("id".parse().unwrap(), name("key"), items).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let request = approved_request();
    let approval = Approval::new(&identity(1), &name("test"), &request.terms(), 60);
    let create =
        v1::CreateKeyRequest { name: "key".into(), request_id: "id".into(), ..Default::default() };
    vec![
        v1::BatchSignRequest::new(&request, approval).encode_to_vec(),
        create.encode_to_vec(),
        v1::Key::from(protocol::key_info()).encode_to_vec(),
        v1::Signature::new(&[7; 32], &Signature { r: [1; 32], s: [2; 32], recovery_id: 1 })
            .encode_to_vec(),
        v1::Receipt::from(Receipt { party: name("p1"), signature: [3; 64] }).encode_to_vec(),
    ]
}
