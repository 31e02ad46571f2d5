package compat

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func numberOf(value string) int {
	number, _ := strconv.Atoi(value)
	return number
}

// Odd and even numbers may be in two partitions, so each keep their order only among themselves.
func byParity(values []string) []string {
	return slices.SortedStableFunc(slices.Values(values), func(a, b string) int { return numberOf(a)&1 - numberOf(b)&1 })
}

// A live consumer, and the messages that it has been given and has not acknowledged, by partition.
type follower struct {
	*traveller
	consumer     pulsar.Consumer
	name         utils.TopicName
	isCumulative bool
	held         map[string][]pulsar.Message
}

func (f *follower) String() string {
	return f.consumer.Subscription() + " of " + f.name.GetLocalName()
}

func (f *follower) expectInAnyPartition(values []string) (messages []pulsar.Message) {
	for range values {
		message, err := f.consumer.Receive(f.deadline())
		require.NoError(f, err, "%v had only %v of %v", f, valuesOf(messages), values)
		messages = append(messages, message)
	}
	require.Equal(f, byParity(values), byParity(valuesOf(messages)), f.String())
	return messages
}

func (f *follower) take(values []string) {
	for _, message := range f.expectInAnyPartition(values) {
		f.held[message.Topic()] = append(f.held[message.Topic()], message)
	}
}

// It keeps the ids that they had at first.
func (f *follower) expectHeldAgain() {
	var values []string
	for _, messages := range f.held {
		values = append(values, valuesOf(messages)...)
	}
	slices.SortFunc(values, func(a, b string) int { return numberOf(a) - numberOf(b) })
	f.expectInAnyPartition(values)
}

// Leaves holes, or a tail. In batches of four, either splits a batch.
func (f *follower) acknowledgeSome() {
	for partition, messages := range f.held {
		if f.isCumulative {
			require.NoError(f, f.consumer.AckCumulative(messages[5]))
			f.held[partition] = messages[6:]
		} else {
			f.acknowledge(f.consumer, slices.Concat(messages[:1], messages[2:4], messages[8:])...)
			f.held[partition] = slices.Concat(messages[1:2], messages[4:8])
		}
	}
}

func (f *follower) acknowledgeTheRest() {
	for _, messages := range f.held {
		if f.isCumulative {
			require.NoError(f, f.consumer.AckCumulative(messages[len(messages)-1]))
		} else {
			f.acknowledge(f.consumer, messages...)
		}
	}
	clear(f.held)
}

func (f *follower) heldEntryCount() int {
	entries := map[string]bool{}
	for partition, messages := range f.held {
		for _, message := range messages {
			entries[fmt.Sprint(partition, message.ID().EntryID())] = true
		}
	}
	return len(entries)
}

// Each subscription type and each way to acknowledge, on each kind of topic, and readers.
type crowd struct {
	*traveller
	producers []pulsar.Producer
	followers []*follower
	readers   []pulsar.Reader
}

func gather(f *traveller) *crowd {
	c := &crowd{traveller: f}
	for kind, batchSize := range map[string]uint{"single": 0, "batched": 4, "partitioned": 4} {
		f.topic = f.topicNamed(kind)
		if kind == "partitioned" {
			require.NoError(f, f.admin.Topics().Create(f.topicName(), 2))
		} else {
			c.readers = append(c.readers, f.reader())
		}
		c.producers = append(c.producers, f.producer(pulsar.ProducerOptions{
			BatchingMaxMessages: batchSize,
			MessageRouter: func(message *pulsar.ProducerMessage, topic pulsar.TopicMetadata) int {
				return numberOf(string(message.Payload)) & 1 % int(topic.NumPartitions())
			},
		}))
		for name, kind := range subscriptionTypes {
			c.follow(name, kind, false)
			if kind == pulsar.Exclusive || kind == pulsar.Failover {
				c.follow(name+"-cumulative", kind, true)
			}
		}
	}
	return c
}

// With the client's default grouping of acks, under which it drops ids up to its last cumulative ack.
func (c *crowd) follow(name string, kind pulsar.SubscriptionType, isCumulative bool) {
	consumer, err := c.client.Subscribe(pulsar.ConsumerOptions{
		Topic: c.topic, SubscriptionName: name, Type: kind, EnableBatchIndexAcknowledgment: true,
	})
	require.NoError(c, err)
	c.followers = append(c.followers, &follower{c.traveller, consumer, c.topicName(), isCumulative, map[string][]pulsar.Message{}})
}

func (c *crowd) each(step func(*follower)) {
	for _, one := range c.followers {
		step(one)
	}
}

// Until the region owes just the entries of the messages that are held.
func (c *crowd) awaitAcksIn(region string) {
	topics := c.in[region].admin.Topics()
	subscriptionsOf := func(name utils.TopicName) (map[string]utils.SubscriptionStats, error) {
		if name.GetLocalName() == "partitioned" {
			stats, err := topics.GetPartitionedStats(name, false)
			return stats.Subscriptions, err
		}
		stats, err := topics.GetStats(name)
		return stats.Subscriptions, err
	}
	c.eventually(func(t *assert.CollectT) {
		for _, one := range c.followers {
			subscriptions, err := subscriptionsOf(one.name)
			require.NoError(t, err)
			require.Contains(t, subscriptions, one.consumer.Subscription())
			require.EqualValues(t, one.heldEntryCount(), subscriptions[one.consumer.Subscription()].MsgBacklog, "%v in %s", one, region)
		}
	})
}

func keyOf(value string) string {
	return "key-" + strconv.Itoa(numberOf(value)%5)
}

func (c *crowd) sendAndTake(values []string, isLocal bool) {
	for _, producer := range c.producers {
		messages := texts(values...)
		for _, message := range messages {
			message.DisableReplication = isLocal
			if !isLocal {
				message.Key = keyOf(string(message.Payload))
			}
		}
		c.send(producer, messages...)
	}
	c.each(func(one *follower) { one.take(values) })
}

func consumeOverAndBack(f *traveller, isOldRegionReachable bool) {
	const round = 24
	c := gather(f)
	table, err := f.client.CreateTableView(pulsar.TableViewOptions{
		Topic: f.topicNamed("batched"), Schema: pulsar.NewBytesSchema(nil), SchemaValueType: reflect.TypeFor[[]byte](),
	})
	require.NoError(f, err)
	defer table.Close()
	expectRead := func(values []string) {
		for _, reader := range c.readers {
			require.Equal(f, values, f.read(reader, len(values)), reader.Topic())
		}
	}

	// They stay in east, so that no offset means the same message in both regions.
	c.sendAndTake(numbers(-6, 0), true)
	c.each((*follower).acknowledgeTheRest)

	for _, start := range []int{0, round} {
		values := numbers(start, start+round)
		c.sendAndTake(values, false)
		c.each((*follower).acknowledgeSome)
		// On any reconnection, this client's reader skips the first entry in its queue if there is a second.
		expectRead(values[:round-1])
		c.awaitAcksIn(f.region)
		f.awaitReplication()

		join := func() {}
		if !isOldRegionReachable {
			join = f.cutLink()
		}
		f.switchOver()
		c.each((*follower).expectHeldAgain)
		c.each((*follower).acknowledgeTheRest)
		c.awaitAcksIn(f.region)
		expectRead(values[round-1:])
		for _, reader := range c.readers {
			// East may yet repeat what it alone has.
			require.False(f, f.region == west && reader.HasNext(), reader.Topic())
		}
		join()
	}

	last := numbers(2*round, 2*round+2)
	c.sendAndTake(last, false)
	expectRead(last)
	f.eventually(func(t *assert.CollectT) {
		for _, value := range numbers(2*round-3, 2*round+2) {
			assert.Equal(t, []byte(value), table.Get(keyOf(value)))
		}
	})
	f.awaitReplication()
	c.awaitAcksIn(west)
}

// Ours: Pulsar's regions replicate no holes, and know nothing of each other's ids
func TestGeoEveryConsumerGoesOnExactlyOverAndBack(t *testing.T) {
	t.Parallel()
	consumeOverAndBack(setUpReplicated(t), true)
}

// Ours: Pulsar's regions replicate no holes, and know nothing of each other's ids
func TestGeoEveryConsumerGoesOnExactlyThoughTheOldRegionIsUnreachable(t *testing.T) {
	consumeOverAndBack(setUpReplicated(t), false)
}

// Ours: Pulsar's regions know nothing of each other's ids
func TestGeoAConsumerThatHasSoughtAnIDMissesNothingOverAndBack(t *testing.T) {
	t.Parallel()
	f := setUpReplicated(t)
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	f.publish(numbers(0, 4)...)
	f.awaitReplication()
	messages := f.expect(consumer, numbers(0, 4)...)
	for _, first := range []int{1, 2} {
		require.NoError(t, consumer.Seek(messages[first].ID()))
		// From now on, the client drops every id up to that one.
		messages = slices.Concat(messages[:first+1], f.expect(consumer, numbers(first+1, 4)...))
		f.awaitReplication()
		f.switchOver()
		messages = slices.Concat(messages[:first+1], f.expect(consumer, numbers(first+1, 4)...))
	}
	f.publish(end)
	f.expect(consumer, end)
}

func resendOverAndBack(f *traveller, isOldRegionReachable bool) {
	watchers := map[string]pulsar.Reader{east: f.in[east].reader(), west: f.in[west].reader()}
	producers := []pulsar.Producer{
		f.producer(pulsar.ProducerOptions{SendTimeout: -1}),
		f.producer(pulsar.ProducerOptions{SendTimeout: -1, BatchingMaxMessages: 4}),
	}
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	const round = 16
	for _, start := range []int{0, round} {
		values := numbers(start, start+round)
		f.awaitReplication()
		join := func() {}
		if !isOldRegionReachable {
			join = f.cutLink()
		}
		switchboard(f.T, "mute_address", f.address)
		outcomes := make(chan error, round)
		for index, value := range values {
			producers[index%2].SendAsync(f.Context(), text(value), func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
				outcomes <- err
			})
		}
		go producers[1].FlushWithCtx(f.deadline())
		require.Equal(f, byParity(values), byParity(f.read(watchers[f.region], round)))
		if isOldRegionReachable {
			f.awaitReplication()
		}
		require.Empty(f, outcomes)

		f.switchOver()
		for range values {
			require.NoError(f, <-outcomes)
		}
		messages := f.receive(consumer, round)
		require.Equal(f, byParity(values), byParity(valuesOf(messages)))
		f.acknowledge(consumer, messages...)
		require.Equal(f, byParity(values), byParity(f.read(watchers[f.region], round)))
		join()
	}
	f.awaitReplication()
	f.send(producers[0], text(end))
	f.expect(consumer, end)
	for region, watcher := range watchers {
		require.Equal(f, []string{end}, f.read(watcher, 1), region)
		stored := valuesOf(f.in[region].readAll(pulsar.ReaderOptions{}))
		require.Equal(f, byParity(numbers(0, 2*round)), byParity(stored[:len(stored)-1]), region)
	}
}

// Ours: Pulsar delivers both copies
func TestGeoSendsThatHadReplicatedWithoutAReceiptAreDeliveredOnce(t *testing.T) {
	t.Parallel()
	resendOverAndBack(setUpReplicated(t), true)
}

// Ours: Pulsar delivers both copies
func TestGeoSendsThatWereStrandedWithoutAReceiptAreDeliveredOnce(t *testing.T) {
	resendOverAndBack(setUpReplicated(t), false)
}
