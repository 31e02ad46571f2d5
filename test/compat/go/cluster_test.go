// Package compat checks a broker with the official Go client. SERVICE_URL and ADMIN_URL name the cluster.
package compat

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience     = time.Minute
	subscription = "s"
	// Sent last, to show that nothing else was on its way.
	end = "end"
)

// A fixture gives a test a client and a topic of its own. Its methods fail the test on any error.
type fixture struct {
	*testing.T
	client    pulsar.Client
	admin     pulsaradmin.Client
	namespace string
	topic     string
}

type testLog struct{ t *testing.T }

// The client's goroutines may outlive the test, after which it takes no more lines.
func (l testLog) Write(line []byte) (int, error) {
	if l.t.Context().Err() == nil {
		l.t.Log(string(line))
	}
	return len(line), nil
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	serviceURL, adminURL := os.Getenv("SERVICE_URL"), os.Getenv("ADMIN_URL")
	require.True(t, serviceURL != "" && adminURL != "", "SERVICE_URL and ADMIN_URL must be set")
	return connect(t, serviceURL, adminURL)
}

func connect(t *testing.T, serviceURL, adminURL string) *fixture {
	logger := slog.New(slog.NewTextHandler(testLog{t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: serviceURL, Logger: log.NewLoggerWithSlog(logger)})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	admin, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: adminURL})
	require.NoError(t, err)
	f := &fixture{T: t, client: client, admin: admin, namespace: "public/default"}
	f.topic = f.topicNamed(rand.Text())
	return f
}

// For a test that sets policies or lists topics.
func setUpNamespace(t *testing.T) *fixture {
	f := setUp(t)
	f.namespace = "public/" + rand.Text()
	require.NoError(t, f.admin.Namespaces().CreateNamespace(f.namespace))
	f.topic = f.topicNamed("topic")
	return f
}

var subscriptionTypes = map[string]pulsar.SubscriptionType{
	"Exclusive": pulsar.Exclusive, "Failover": pulsar.Failover, "Shared": pulsar.Shared, "KeyShared": pulsar.KeyShared,
}

func forEach[V any](t *testing.T, variants map[string]V, test func(*fixture, V)) {
	t.Parallel()
	for name, variant := range variants {
		t.Run(name, func(t *testing.T) { test(setUp(t), variant) })
	}
}

func (f *fixture) topicNamed(name string) string {
	return "persistent://" + f.namespace + "/" + name
}

func (f *fixture) topicName() utils.TopicName {
	name, err := utils.GetTopicName(f.topic)
	require.NoError(f, err)
	return *name
}

func (f *fixture) namespaceName() utils.NameSpaceName {
	name, err := utils.GetNamespaceName(f.namespace)
	require.NoError(f, err)
	return *name
}

// For a policy of the namespace that the admin client does not know.
func (f *fixture) postPolicy(name, json string) {
	url := os.Getenv("ADMIN_URL") + "/admin/v2/namespaces/" + f.namespace + "/" + name
	response, err := http.Post(url, "application/json", strings.NewReader(json))
	require.NoError(f, err)
	defer response.Body.Close()
	require.Equal(f, http.StatusNoContent, response.StatusCode)
}

func (f *fixture) deadline() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	f.Cleanup(cancel)
	return ctx
}

func (f *fixture) eventually(check func(*assert.CollectT)) {
	f.Helper()
	require.EventuallyWithT(f, check, patience, 100*time.Millisecond)
}

func (f *fixture) unload() {
	require.NoError(f, f.admin.Topics().Unload(f.topicName()))
}

// Pulsar loses a subscription's first acks if the topic closes while it is opening a ledger for them.
func (f *fixture) unloadAfterAcks() {
	f.eventually(func(t *assert.CollectT) {
		stats, err := f.admin.Topics().GetInternalStats(f.topicName())
		require.NoError(t, err)
		assert.NotEqual(t, "SwitchingLedger", stats.Cursors[subscription].State)
	})
	f.unload()
}

func (f *fixture) subscriptionStats(t require.TestingT) utils.SubscriptionStats {
	stats, err := f.admin.Topics().GetStatsWithOption(f.topicName(), utils.GetStatsOptions{GetPreciseBacklog: true})
	require.NoError(t, err)
	require.Contains(t, stats.Subscriptions, subscription)
	return stats.Subscriptions[subscription]
}

func (f *fixture) awaitEmptyBacklog() {
	f.Helper()
	f.eventually(func(t *assert.CollectT) { assert.Zero(t, f.subscriptionStats(t).MsgBacklog) })
}

// A consumer asks for messages only after it has subscribed.
func (f *fixture) awaitReadyConsumers(count int) {
	f.Helper()
	f.eventually(func(t *assert.CollectT) {
		consumers := f.subscriptionStats(t).Consumers
		assert.Len(t, consumers, count)
		for _, consumer := range consumers {
			assert.Positive(t, consumer.AvailablePermits)
		}
	})
}

// Each message is an entry, unless the options give a batch's size. A batch leaves when it is full, or on a flush.
func (f *fixture) tryProducer(options pulsar.ProducerOptions) (pulsar.Producer, error) {
	options.Topic = f.topic
	options.DisableBatching = options.BatchingMaxMessages == 0
	options.BatchingMaxPublishDelay = time.Hour
	return f.client.CreateProducer(options)
}

func (f *fixture) producer(options pulsar.ProducerOptions) pulsar.Producer {
	f.Helper()
	producer, err := f.tryProducer(options)
	require.NoError(f, err)
	return producer
}

// It starts at the first message, and an ack returns once the broker has confirmed it.
func (f *fixture) tryConsumer(options pulsar.ConsumerOptions) (pulsar.Consumer, error) {
	if options.Topics == nil && options.TopicsPattern == "" {
		options.Topic = f.topic
	}
	options.SubscriptionName = subscription
	options.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	options.AckWithResponse = true
	return f.client.Subscribe(options)
}

func (f *fixture) consumer(options pulsar.ConsumerOptions) pulsar.Consumer {
	f.Helper()
	consumer, err := f.tryConsumer(options)
	require.NoError(f, err)
	return consumer
}

func (f *fixture) send(producer pulsar.Producer, messages ...*pulsar.ProducerMessage) []pulsar.MessageID {
	f.Helper()
	ids := make([]pulsar.MessageID, len(messages))
	outcomes := make(chan error, len(messages))
	for index, message := range messages {
		producer.SendAsync(f.Context(), message, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			ids[index] = id
			outcomes <- err
		})
	}
	require.NoError(f, producer.FlushWithCtx(f.deadline()))
	for range messages {
		require.NoError(f, <-outcomes)
	}
	return ids
}

func (f *fixture) publish(values ...string) []pulsar.MessageID {
	f.Helper()
	producer := f.producer(pulsar.ProducerOptions{})
	defer producer.Close()
	return f.send(producer, texts(values...)...)
}

func (f *fixture) receive(consumer pulsar.Consumer, count int) []pulsar.Message {
	f.Helper()
	var messages []pulsar.Message
	for len(messages) < count {
		message, err := consumer.Receive(f.deadline())
		require.NoError(f, err, "only %d of %d messages came", len(messages), count)
		messages = append(messages, message)
	}
	return messages
}

func (f *fixture) expect(consumer pulsar.Consumer, values ...string) []pulsar.Message {
	f.Helper()
	messages := f.receive(consumer, len(values))
	require.Equal(f, values, valuesOf(messages))
	return messages
}

func (f *fixture) acknowledge(consumer pulsar.Consumer, messages ...pulsar.Message) {
	f.Helper()
	for _, message := range messages {
		require.NoError(f, consumer.Ack(message))
	}
}

// Checks all that a new consumer gets once the topic has been loaded again.
func (f *fixture) expectStillOwed(options pulsar.ConsumerOptions, values ...string) {
	f.Helper()
	f.unloadAfterAcks()
	f.publish(end)
	f.expect(f.consumer(options), append(values, end)...)
}

func (f *fixture) readAll(options pulsar.ReaderOptions) []pulsar.Message {
	f.Helper()
	options.Topic = f.topic
	if options.StartMessageID == nil {
		options.StartMessageID = pulsar.EarliestMessageID()
	}
	reader, err := f.client.CreateReader(options)
	require.NoError(f, err)
	defer reader.Close()
	var messages []pulsar.Message
	for reader.HasNext() {
		message, err := reader.Next(f.deadline())
		require.NoError(f, err, "a message was promised after %v, and did not come", valuesOf(messages))
		messages = append(messages, message)
	}
	return messages
}

func (f *fixture) expectStored(values ...string) {
	f.Helper()
	require.Equal(f, values, valuesOf(f.readAll(pulsar.ReaderOptions{})))
}

// The numbers from start up to, but without, stop.
func numbers(start, stop int) []string {
	var values []string
	for number := start; number < stop; number++ {
		values = append(values, strconv.Itoa(number))
	}
	return values
}

func text(value string) *pulsar.ProducerMessage {
	return &pulsar.ProducerMessage{Payload: []byte(value)}
}

func texts(values ...string) []*pulsar.ProducerMessage {
	var messages []*pulsar.ProducerMessage
	for _, value := range values {
		messages = append(messages, text(value))
	}
	return messages
}

func valuesOf(messages []pulsar.Message) []string {
	var values []string
	for _, message := range messages {
		values = append(values, string(message.Payload()))
	}
	return values
}
