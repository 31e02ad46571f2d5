package compat

import (
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/stretchr/testify/require"
)

const (
	east = "east"
	west = "west"
)

// Calls a method of switchboard.py.
func switchboard(t *testing.T, words ...string) string {
	t.Helper()
	response, err := http.Post(os.Getenv("SWITCHBOARD_URL")+"/"+strings.Join(words, "/"), "text/plain", nil)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(body))
	return string(body)
}

// A fixture on the switchboard's two regions. Its own client is behind an address that moves, and starts in east.
// A test that cuts the link must not be parallel.
type traveller struct {
	*fixture
	address string
	region  string
	// With clients that stay where they are.
	in map[string]*fixture
}

func setUpTraveller(t *testing.T) *traveller {
	namespace := "public/" + rand.Text()
	f := &traveller{address: rand.Text(), region: east, in: map[string]*fixture{}}
	at := func(serviceURL, region string) *fixture {
		one := connect(t, serviceURL, switchboard(t, "admin_url", region))
		one.namespace = namespace
		one.topic = one.topicNamed("topic")
		return one
	}
	f.fixture = at(switchboard(t, "open_address", f.address, east), east)
	for _, region := range []string{east, west} {
		f.in[region] = at(switchboard(t, "service_url", region), region)
	}
	return f
}

func setUpReplicated(t *testing.T) *traveller {
	f := setUpTraveller(t)
	switchboard(t, "share", f.namespace)
	return f
}

func peerOf(region string) string {
	return map[string]string{east: west, west: east}[region]
}

// Returns before the client has arrived.
func (f *traveller) switchOver() {
	f.region = peerOf(f.region)
	switchboard(f.T, "move_address", f.address, f.region)
}

// Returns what joins it again.
func (f *traveller) cutLink() func() {
	switchboard(f.T, "cut_link")
	isCut := true
	join := func() {
		if isCut {
			switchboard(f.T, "join_link")
		}
		isCut = false
	}
	f.Cleanup(join)
	return join
}

func (f *traveller) awaitReplication() {
	f.Helper()
	switchboard(f.T, "await_replication", f.namespace)
}

// Leaves out negative numbers, which are only in east: west's ids cannot tell east that a reader has had them.
func (f *fixture) read(reader pulsar.Reader, count int) (values []string) {
	f.Helper()
	for len(values) < count {
		message, err := reader.Next(f.deadline())
		require.NoError(f, err, "only %v came from %s", values, reader.Topic())
		if value := string(message.Payload()); numberOf(value) >= 0 {
			values = append(values, value)
		}
	}
	return values
}

func (f *fixture) reader() pulsar.Reader {
	f.Helper()
	reader, err := f.client.CreateReader(pulsar.ReaderOptions{Topic: f.topic, StartMessageID: pulsar.EarliestMessageID()})
	require.NoError(f, err)
	return reader
}

// The client's own waits grow to a minute.
type steadyBackoff struct{}

func (steadyBackoff) Next() time.Duration       { return 200 * time.Millisecond }
func (steadyBackoff) IsMaxBackoffReached() bool { return false }
func (steadyBackoff) Reset()                    {}

func retrySteadily() backoff.Policy { return steadyBackoff{} }
