// Filters, groups and ranks sales with PLINQ.
namespace Bench.Ports;

public record Sale(DateTime When, string Region, int Product, int Quantity, decimal Price);
public record struct SaleValue(DateTime When, string Region, int Product, int Quantity, decimal Price);
public record Row(string Region, int Product, int Orders, decimal Revenue, int Largest);

public class Reports
{
    public static List<Row> BestSellers(List<Sale> sales, int year, int count) =>
        sales.AsParallel()
            .Where(s => s.When.Year == year && s.Quantity > 1)
            .GroupBy(s => (s.Region, s.Product))
            .Select(g => new Row(g.Key.Region, g.Key.Product, g.Count(), g.Sum(s => s.Price * s.Quantity), g.Max(s => s.Quantity)))
            .OrderByDescending(r => r.Revenue).ThenBy(r => r.Product)
            .Take(count)
            .ToList();

    public static List<Row> BestSellers(SaleValue[] sales, int year, int count) =>
        sales.AsParallel()
            .Where(s => s.When.Year == year && s.Quantity > 1)
            .GroupBy(s => (s.Region, s.Product))
            .Select(g => new Row(g.Key.Region, g.Key.Product, g.Count(), g.Sum(s => s.Price * s.Quantity), g.Max(s => s.Quantity)))
            .OrderByDescending(r => r.Revenue).ThenBy(r => r.Product)
            .Take(count)
            .ToList();
}
