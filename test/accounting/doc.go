// Package accounting tests quotas from the outside: real limiters, the simulated engine, and HTTP
// clients. Most tests run in virtual time on the memory store; those about sharing run on real Redis.
package accounting
