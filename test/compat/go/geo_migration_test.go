package compat

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Keeps all that a consumer or a reader is given, until the test ends.
type inbox struct {
	lock   sync.Mutex
	values []string
}

func collect(f *fixture, next func(context.Context) (pulsar.Message, error), acknowledge func(pulsar.Message) error) *inbox {
	box := &inbox{}
	go func() {
		for message, err := next(f.Context()); err == nil; message, err = next(f.Context()) {
			box.lock.Lock()
			box.values = append(box.values, string(message.Payload()))
			box.lock.Unlock()
			// A lost ack shows as a duplicate.
			_ = acknowledge(message)
		}
	}()
	return box
}

func (box *inbox) all() []string {
	box.lock.Lock()
	defer box.lock.Unlock()
	return box.values
}

// Ours: it needs the geminga command
func TestGeoBusyClientsFollowAMigrationThereAndBackAndMissAndRepeatNothing(t *testing.T) {
	t.Parallel()
	regions := setUpTraveller(t).in
	f := regions[east]
	require.NoError(t, f.admin.Namespaces().CreateNamespace(f.namespace))
	shared, err := f.client.Subscribe(pulsar.ConsumerOptions{Topic: f.topic, SubscriptionName: "shared", Type: pulsar.Shared})
	require.NoError(t, err)
	exclusive, err := f.client.Subscribe(pulsar.ConsumerOptions{Topic: f.topic, SubscriptionName: "cumulative"})
	require.NoError(t, err)
	boxes := map[string]*inbox{
		"shared":     collect(f, shared.Receive, shared.Ack),
		"cumulative": collect(f, exclusive.Receive, exclusive.AckCumulative),
		"reader":     collect(f, f.reader().Next, func(pulsar.Message) error { return nil }),
	}
	producer := f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 4, SendTimeout: -1})
	sending, stop := context.WithCancel(f.Context())
	defer stop()
	sentCount := make(chan int, 1)
	go func() {
		count := 0
		for ticks := time.Tick(25 * time.Millisecond); sending.Err() == nil; <-ticks {
			producer.SendAsync(f.Context(), text(strconv.Itoa(count)), func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
			count++
		}
		sentCount <- count
	}()

	for _, target := range []string{west, east} {
		switchboard(t, "migrate", f.namespace, target)
		receivedCount := len(boxes["cumulative"].all())
		f.eventually(func(t *assert.CollectT) {
			stats, err := regions[target].admin.Topics().GetStats(f.topicName())
			require.NoError(t, err)
			assert.Len(t, stats.Publishers, 1)
			assert.Len(t, stats.Subscriptions, len(boxes))
			for _, subscription := range stats.Subscriptions {
				assert.Len(t, subscription.Consumers, 1)
			}
			assert.Greater(t, len(boxes["cumulative"].all()), receivedCount)
		})
	}
	stop()
	all := append(numbers(0, <-sentCount), end)
	f.send(producer, text(end))
	for name, box := range boxes {
		f.eventually(func(t *assert.CollectT) { assert.Contains(t, box.all(), end, name) })
		require.Equal(t, all, box.all(), name)
	}
	f.expectStored(all...)
}
