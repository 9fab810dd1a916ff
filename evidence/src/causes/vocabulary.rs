//! The words by which a part of an error is judged.

use std::{collections::HashSet, sync::LazyLock};

pub(super) struct Words(LazyLock<HashSet<&'static str>>);

impl Words {
    /// `word` is in lower case.
    pub fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

macro_rules! words {
    ($(#[$meta:meta])* $name:ident, $words:expr) => {
        $(#[$meta])*
        pub(super) static $name: Words = Words(LazyLock::new(|| $words.split_whitespace().collect()));
    };
}

words!(
    /// Words that errors are made of, and that are therefore never somebody's name.
    COMMON,
    "a about above access accepted action active after again against all allow allowed already an and any are as at auth \
    available bad be because been before being below between big blank body broken busy but by cache call can cannot check \
    close code conflict connect connection constraint content corrupt could data database deadline deadlock decode default \
    delete denied did disk dns do does down due duplicate during early empty encode end enough eof error event exception \
    exist exists fail failure false fault fetch file for forbidden foreign format found fraud from full funds gateway get \
    gone got has have high host id if illegal in inactive index input insert insufficient internal into invalid is it item json \
    key large late left length less limit list load lock long lookup lost low malformed many match max maximum memory \
    message method min minimum mismatch more must name negative network new nil no none not now null number of off offline on \
    only open operation or other out over overflow parse peer permission pipe positive post primary put query quota range \
    rate read ready record request reset resource response retry route server service set short should side size slow small \
    socket space stale state status stock stolen such syntax target than that the this time timeout tls to token too true \
    try type unable unauthorized unavailable under unique unknown unreachable up update upstream url value version was \
    were when while will with within without write wrong zero \
    array bool boolean bytes decimal dict double float int integer map object str string \
    address amount city country currency customer date description email lines order phone postcode price qty quantity \
    sku tax tenant title total user zip \
    api bank billing broker carrier dynamodb elasticsearch http https inventory kafka lambda ledger mail mongo mysql payment \
    payments postgres queue redis s3 search shipping smtp sns sql sqs ssl storage tcp warehouse"
);

words!(
    /// What comes after one of these is the name of a thing in the business, unless it is a common word.
    THINGS,
    "account airport branch brand carrier category city client company country coupon courier currency customer depot \
    employee hub locale location market member merchant office partner product recipient region seller sender shop \
    site store supplier team tenant user vendor voucher warehouse zone"
);

words!(
    /// What comes after one of these names a part of the code or the payload.
    PARTS,
    "argument attribute column constraint field index key method module named parameter param property reading relation \
    setting table tag type variable"
);

words!(
    /// An error with one of these is about a field, so its other words are likely to name it.
    VALIDATION,
    "absent blank deserialize empty expected mandatory missing must required unmarshal validation"
);

words!(
    /// A number or a code after one of these is a status.
    BEFORE_CODE,
    "answered code errno error errorcode exit http httpstatus rc replied responded response returned sqlstate status \
    statuscode"
);

words!(
    /// `code` after one of these is no status.
    NOT_A_STATUS,
    "access area bar confirmation country coupon currency discount item post postal product promo sort tracking voucher zip"
);

words!(
    /// A number before one of these is a quantity.
    UNITS,
    "attempts bytes cents characters chars items kb left mb milliseconds ms records rows s sec seconds times units"
);

words!(
    /// Words with a digit that are not ids.
    TERMS,
    "base64 boto3 ec2 float32 float64 http2 int32 int64 ipv4 ipv6 md5 oauth2 s3 sha1 sha256 uint32 uint64 utf-8 utf8 x509"
);

/// The HTTP and SMTP statuses that are met often enough to be known with no word before them.
pub(super) const STATUSES: [u32; 21] = [
    400, 401, 402, 403, 404, 405, 408, 409, 410, 412, 413, 415, 421, 422, 429, 500, 501, 502, 503,
    504, 550,
];
