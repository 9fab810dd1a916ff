//! "No match" needs a whole, current look, and nobody sees or reads more than their role allows.
