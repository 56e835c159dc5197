package redisconn

import (
	"net/url"
	"strings"
)

// KeyPrefix begins every key. Its number is the version of the stored format.
const KeyPrefix = "tokenweir:1:"

// Key names a key. All keys with one tag are in one cluster slot, whatever text the tag and the name hold.
func Key(tag, kind, name string) string {
	if tag == "" {
		tag = "%" // Redis ignores an empty hash tag
	} else {
		tag = Escape(tag)
	}
	return KeyPrefix + "{" + tag + "}:" + kind + ":" + name
}

// TagOf is the tag that a key was made with.
func TagOf(key string) string {
	tag, _, _ := strings.Cut(strings.TrimPrefix(key, KeyPrefix+"{"), "}")
	return Unescape(tag)
}

var escaper = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D", "|", "%7C")

// Escape frees text of braces and of "|", so that those can delimit it.
func Escape(text string) string {
	for _, b := range []byte(text) {
		if b == '%' || b >= '{' {
			return escaper.Replace(text)
		}
	}
	return text
}

// Unescape reverses Escape.
func Unescape(escaped string) string {
	text, _ := url.PathUnescape(escaped)
	return text
}
